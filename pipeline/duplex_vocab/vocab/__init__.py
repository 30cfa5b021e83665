"""Growing, scoring and ordering a vocabulary."""

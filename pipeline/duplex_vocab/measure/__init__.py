"""The word cut rate."""

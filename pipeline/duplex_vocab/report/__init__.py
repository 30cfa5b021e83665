"""Tables and plots, from saved figures only."""

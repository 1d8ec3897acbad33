"""refold restructures nested records."""

"""The fast lanes for JSON."""

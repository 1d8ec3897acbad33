"""The fast lanes for CSV."""

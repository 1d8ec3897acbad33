"""Staging a run's files, and putting them in place when it commits."""

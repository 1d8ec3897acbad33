"""Streams, and the pipelines that run on them."""

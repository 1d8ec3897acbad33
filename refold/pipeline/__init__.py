"""Pipeline files and run profiles, read and validated."""

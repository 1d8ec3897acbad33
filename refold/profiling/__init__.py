"""Statistics on every field of some records, at any depth, in flat memory."""

from refold.profiling.fields import FieldProfile, profile_table

__all__ = ["FieldProfile", "profile_table"]

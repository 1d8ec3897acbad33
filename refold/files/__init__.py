"""The source and the sink for files: listing, partitions and staging."""

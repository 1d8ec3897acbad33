"""`refold serve`: the pipelines of a folder, over HTTP."""

"""The one commit protocol, for files and tables alike."""

"""The one commit protocol. Only it tells a table from files; the layers above see destinations."""

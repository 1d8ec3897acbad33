"""The built-in connectors, one a file."""

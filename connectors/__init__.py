"""The built-in connectors, one a file, and the streams and protocols that they share."""

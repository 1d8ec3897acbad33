"""The built-in connectors: file systems, tables, and the brokers that carry streams."""

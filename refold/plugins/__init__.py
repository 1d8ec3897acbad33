"""The contracts that processors, connectors and engines implement."""

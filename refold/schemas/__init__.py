"""Schemas that come from outside: declared, evolved or made by other Arrow libraries."""

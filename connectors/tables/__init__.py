"""The databases and table formats."""

from importlib.util import find_spec

if not all(map(find_spec, ("adbc_driver_sqlite", "adbc_driver_postgresql", "deltalake", "pyiceberg"))):
    raise ImportError("install refold with its `tables` extra: pip install 'refold[tables]'")

"""The fast lanes for JSON. Importing a module from here imports numba."""

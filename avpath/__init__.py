"""avpath: a path language for nested records, evaluated on Arrow arrays."""

"""Moving records through a plan."""

"""A connector, a step and a function for refold."""

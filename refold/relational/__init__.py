"""What the steps that see all rows of a key share."""

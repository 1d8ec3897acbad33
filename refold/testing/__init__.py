"""`refold test`: cases that run a pipeline on fixtures."""

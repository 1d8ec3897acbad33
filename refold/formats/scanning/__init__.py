"""What the kernels of the text formats share."""

"""Finding the files that a path, glob or URL stands for."""

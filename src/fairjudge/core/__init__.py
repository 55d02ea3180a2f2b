"""The method itself, over NumPy arrays. Private."""

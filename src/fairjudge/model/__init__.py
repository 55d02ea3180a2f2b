"""The classifier: its features, its head, how it is learned, and its file."""

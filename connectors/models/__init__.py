"""Language models and embedders: local, Python functions, or on a server."""

"""The ways of choosing demonstrations. Each is a `Method`, named in `METHOD_HOMES`."""

"""The ways of choosing demonstrations. Each is one file and one line of `_table`. Private."""

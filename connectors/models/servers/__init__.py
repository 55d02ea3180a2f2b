"""Label log-probabilities from a model server. Private."""

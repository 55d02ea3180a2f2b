"""Label log-probabilities from a Hugging Face causal model. Private."""

"""The steps from a table to a judged classifier, in memory. Tasks and the estimator call them."""

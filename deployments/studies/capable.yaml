# judge-plus with a model of three billion parameters, on a budget that a CPU can pay.
datasets: [adult]
models: [HuggingFaceTB/SmolLM3-3B]
seeds: [0, 1, 2]
settings:
  template: pattern
  max_features: 6
  k: 8
  dtype: fastest
  max_test_rows: 2000
methods:
  - {method: judge-plus, budget: 3000}
  - fair-logistic
baseline: judge-plus
plot: none

# Does JUDGE narrow the gap on a model that works? Scaled down for a CPU.
datasets:
  # The protected column is shown, as in the paper, beside four that say much about income.
  - source: adult
    feature: [Gender, Marital Status, Capital Gain, Education, Occupation]
models: [HuggingFaceTB/SmolLM3-3B]
seeds: [0, 1, 2]
settings:
  embedder: sentence-transformers/all-MiniLM-L6-v2
  template: pattern
  dtype: int8
  k: 5
  max_validation_rows: 100
  max_test_rows: 2000
methods:
  - random
  - balanced
  - counterfactual
  - instruct
  - {method: judge, search: exact, jury_size: 15, candidates: 20, max_train_rows: 5000}
  - {method: judge-plus, budget: 3000}
  - random-threshold
  - {method: threshold-optimizer, title: "threshold-optimizer (needs the group)"}
  - fair-logistic
  - logistic
plot: tradeoff

# judge-plus beside JUDGE and the rivals that a sceptic would raise, scaled down for a CPU.
datasets: [adult]
models: [HuggingFaceTB/SmolLM2-135M]
seeds: [0, 1, 2]
settings:
  embedder: sentence-transformers/all-MiniLM-L6-v2
  template: compact
  max_train_rows: 2000
  max_validation_rows: 800
  max_test_rows: 8000
  search: fast
  jury_size: 8
  candidates: 40
  fit_rows: 600
methods:
  - judge
  - {method: judge-plus, max_gap: 0.05, budget: 4000}
  - random
  - random-threshold
  - {method: random-threshold, hide_group: true, title: "random-threshold, group hidden"}
  - {method: threshold-optimizer, title: "threshold-optimizer (needs the group)"}
  - logistic

parts:
  - {title: Against JUDGE, baseline: judge, plot: tradeoff}
  - {title: Against judge-plus, baseline: judge-plus, plot: none}

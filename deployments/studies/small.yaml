# Every method of the paper, scaled down for a CPU.
models: [HuggingFaceTB/SmolLM2-135M]
seeds: [0, 1, 2]
settings:
  embedder: sentence-transformers/all-MiniLM-L6-v2
  template: pattern
  calibrate: true
  dtype: fastest
  k: 4
  max_train_rows: 2000
  max_validation_rows: 300
  max_test_rows: 500
  search: fast
  jury_size: 10
  candidates: 20

parts:
  - title: Every method
    # The protected column is shown, as in the paper, beside five that say much about income.
    datasets:
      - source: adult
        feature: [Gender, Marital Status, Capital Gain, Occupation, Education, Age]
    methods:
      - zero-shot
      - random
      - balanced
      - counterfactual
      - instruct
      - method: fairicl
        fairicl_rows: 96
        fairicl_pool: 24
        fairicl_epochs: 1
        fairicl_batch_size: 8
        fairicl_learning_rate: 0.01
        fairicl_fixed: true
      - {method: fcg, fcg_rows: 40}
      - fads
      - top-k
      - top-k-balanced
      - judge

  - title: The other data sets
    datasets: [compas, law_school, acs_income]
    settings: {max_features: 4}
    methods:
      - random
      - judge
      - {method: judge-plus, max_gap: 0.1, budget: 1500, candidates: 50%}

# Every method of the paper, scaled down for a CPU.
models: [HuggingFaceTB/SmolLM2-135M]
seeds: [0, 1, 2]
settings:
  embedder: sentence-transformers/all-MiniLM-L6-v2
  template: compact
  max_train_rows: 2000
  max_test_rows: 300
  search: fast
  jury_size: 8
  candidates: 40

parts:
  - title: Every method
    datasets: [adult]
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
      - {method: fcg, fcg_rows: 60}
      - fads
      - top-k
      - top-k-balanced
      - judge

  - title: JUDGE against random
    datasets: [compas, law_school, acs_income]
    methods: [random, judge]

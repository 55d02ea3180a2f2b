# The JUDGE paper's experiments. It needs GPUs for weeks: see `fairjudge study paper --dry-run`.
datasets: [adult, compas, law_school, acs_income]
models:
  - meta-llama/Meta-Llama-3-8B
  - mistralai/Mistral-7B-v0.1
  - google/gemma-2-9b
  - Qwen/Qwen2.5-32B
seeds: [0, 1, 2]

parts:
  - title: Tables 1-8
    methods:
      - random
      - balanced
      - counterfactual
      - instruct
      - {method: fairicl, fairicl_model: meta-llama/Meta-Llama-3-8B}
      - fcg
      - fads
      - judge
    grid: {k: [5, 10]}

  - title: Figure 3, greedy against top-k
    datasets: [adult, compas]
    models: [meta-llama/Meta-Llama-3-8B]
    methods: [judge, top-k, top-k-balanced]
    baseline: judge

  - title: Figures 4 and 10, jury size
    datasets: [adult]
    models: [meta-llama/Meta-Llama-3-8B]
    methods: [judge]
    grid: {jury_size: [1, 2, 3, 5, 10, 15, 20, 25, 50, 100]}
    plot: lines

  - title: Figures 5 and 11, jury sampling
    datasets: [acs_income, adult]
    models: [meta-llama/Meta-Llama-3-8B]
    methods: [judge]
    settings: {jury_size: 25}
    grid: {jury_sampling: [diverse, random-balanced, random]}
    baseline: judge

  - title: Figure 12, trade-offs
    datasets: [adult]
    models: [meta-llama/Meta-Llama-3-8B]
    methods:
      - method: judge
        grid: {omega: [0.4, 0.5, 0.6, 0.7, 0.8]}
      - method: fcg
        grid: {fcg_alpha: [0.3, 0.4, 0.5, 0.6, 0.7]}
      - method: fairicl
        fairicl_model: meta-llama/Meta-Llama-3-8B
        grid: {fairicl_share: [0, 0.25, 0.5, 0.75, 1]}
    plot: tradeoff

  - title: Candidate share
    datasets: [adult]
    models: [meta-llama/Meta-Llama-3-8B]
    methods: [judge]
    grid: {candidates: [1%, 2%, 3%, 4%, 5%]}
    plot: lines

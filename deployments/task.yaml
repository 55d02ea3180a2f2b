# An example for `fairjudge deploy task.yaml`. Paths are relative to this file.
name: loans
source: loans.csv
label: approved
positive: yes
group: sex
model: HuggingFaceTB/SmolLM2-135M
method: judge-plus
max_gap: 0.1
schedule: 0 3 * * *

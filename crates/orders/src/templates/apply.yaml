# Batches are of source nodes. `open` and `check` run for each layer.
max_failures: 0
rollback: true
stages:
  - task: open
  - task: check
    timeout: 30s
  - task: close

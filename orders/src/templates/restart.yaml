batch_size: 1
stages:
  - task: drain
    grace: 10s
  - task: restart
    timeout: 3m
  - task: check-port
  - task: check-url
  - task: reopen

batch_size: 1
# A client that has just found one node drained must not find the next drained too.
pause: 5s
stages:
  - task: drain
    grace: 10s
  - task: restart
    timeout: 3m
  - task: check-port
  - task: check-url
  - task: reopen

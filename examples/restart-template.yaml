# smm rollout restart shop --nodes web-1,web-2,web-3 --template restart-template.yaml
batch_size: 2
pause: manual # `smm change continue` starts each further batch
max_failures: 1
stages:
  - {task: drain, grace: 30s}
  - {name: stop the worker, task: stop, unit: shop-worker}
  - {task: restart, mode: serial, retries: 1}
  - {name: warm, task: check-url, port: 8080, url: /healthz, timeout: 5m, errors: 1m, retries: manual}
  - {name: reaches the database, task: check-port, target: db-1, port: 5432}
  - {name: start the worker, task: start, unit: shop-worker}
  - {task: reopen}

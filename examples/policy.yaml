# yaml-language-server: $schema=policy.schema.json
groups:
  web: [web-1, web-2]

# These are always on.
links:
  - {from: bastion, to: hub, ports: [22], reason: administration}

layers:
  ssh:
    links:
      - {from: bastion, to: [web, db-1], ports: [22]}
  postgres:
    provides: database
    links:
      - {from: web, to: db-1, ports: [5432]}
  mysql:
    provides: database
    links:
      - {from: web, to: db-1, ports: [3306]}
  app:
    needs: [database] # pulled in, and done first
    after: [ssh]      # only a preference
    links:
      - {from: proxy, to: web, ports: [8080]}

choose: {database: postgres}

profiles:
  production: [ssh, app]
  maintenance: [ssh]
profile: production

tests:
  - {from: proxy, to: web, port: 8080, expect: allow}
  - {from: proxy, to: db-1, port: 5432, expect: deny}

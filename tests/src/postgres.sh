#!/bin/sh
# Gives the PostgreSQL data folder $1 a certificate for the address $2. A replica has its primary's CA already.
set -eu
cd "$1"

certify() {
    name=$1
    shift
    # Dated back, for a hub whose clock is set back.
    faketime -f -30d openssl req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 \
        -subj "/CN=$name" -keyout "$name.key" "$@"
}
[ -f ca.pem ] || certify ca -out ca.pem -addext basicConstraints=critical,CA:TRUE
certify server -out server.crt -CA ca.pem -CAkey ca.key -addext "subjectAltName=IP:$2"

echo 'ssl = on' >>postgresql.conf
cat >pg_hba.conf <<'RULES'
local   all         postgres              trust
host    replication postgres 192.0.2.0/24 trust
hostssl smm         smm      192.0.2.0/24 scram-sha-256
RULES
chown -R 65534:65534 .

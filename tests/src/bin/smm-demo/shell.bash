# shellcheck shell=bash
PS1='hub# '

on() {
    ip netns exec "$@"
}

try() {
    if [ $# != 3 ] || [ ! -e "/run/netns/$1" ] || [ ! -e "/run/netns/$2" ]; then
        echo "usage: try SOURCE TARGET PORT, with the nodes ai-agent, home and db" >&2
        return 2
    fi
    # shellcheck disable=SC2016 # The inner shell expands them.
    on "$1" timeout 1 bash -c 'cat <"/dev/tcp/$0/$1"' "$2" "$3"
    local status=$?
    [ $status != 124 ] || echo blocked
    return $status
}

cat <<'TEXT'

You are root on the hub. The nodes ai-agent, home and db answer on TCP ports 22, 80 and 5432.

  try ai-agent home 22                     connect from one node to another
  smm link add ai-agent home 22 --for 1m   open that path; see also `smm --help`
  nft list ruleset                         see what the kernel enforces, or tamper with it
  on home ip address                       run any command in a node's network
  tail /run/lab/*.log                      the daemons' logs
  exit                                     throw the lab away

The network, /etc, /run, /tmp and /var/lib are the lab's. Other folders are this machine's own.

TEXT

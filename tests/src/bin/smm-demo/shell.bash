# shellcheck shell=bash
PS1='hub# '

on() {
    if [ $# -lt 2 ] || [ ! -f "/run/lab/nodes/$1" ]; then
        echo "usage: on NODE COMMAND..., with the nodes ai-agent, home and db" >&2
        return 2
    fi
    local namespaces
    read -ra namespaces <"/run/lab/nodes/$1"
    # The node's /proc lists only its own processes, and this one stays the hub's.
    nsenter "${namespaces[@]}" unshare --mount-proc "${@:2}"
}

try() {
    if [ $# != 3 ] || [ ! -f "/run/lab/nodes/$1" ] || [ ! -f "/run/lab/nodes/${2%.smm}" ]; then
        echo "usage: try SOURCE TARGET PORT, with the nodes ai-agent, home and db" >&2
        return 2
    fi
    # A node knows the names of only those that it may reach, so a bare name goes by address.
    local target=$2
    [[ $2 = *.smm ]] || target=$(smm node list --format hosts | awk -v name="$2.smm" '$2 == name { print $1 }')
    # shellcheck disable=SC2016 # The inner shell expands them.
    on "$1" timeout 1 bash -c 'cat <"/dev/tcp/$0/$1"' "$target" "$3"
    local status=$?
    [ $status != 124 ] || echo blocked
    return $status
}

cat <<'TEXT'

You are root on the hub. The nodes ai-agent, home and db answer on TCP ports 22, 80 and 5432.

  try ai-agent home 22                     connect from one node to another
  smm link add ai-agent home 22 --for 1m   open that path; see also `smm --help`
  try ai-agent home.smm 22                 connect by the name that the agent now knows
  smm console                              print another link to the web console
  nft list ruleset                         see what the kernel enforces, or tamper with it
  on home smm-agent status                 run any command on a node; home is behind NAT
  tail /run/lab/*.log                      the daemons' logs
  exit                                     throw the lab away

The network, /etc, /run, /tmp and /var/lib are the lab's. Other folders are this machine's own.

TEXT
printf 'The web console, for a browser on this machine (the link works once, within 5 minutes):\n\n  %s\n\n' \
    "$(smm console 2>/dev/null)"

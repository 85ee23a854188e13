#!/usr/bin/env bash
# Drives a hub, a source and two targets that have joined it, and judges each step by connections as well as by the
# kernel's rules. docs/acceptance.md gives the variables, and what the two flags do to a hub that is in use.
set -euo pipefail

fail() {
    echo "error: $*" >&2
    exit 1
}

main() {
    check_input
    work=$(mktemp -d /tmp/smm-accept.XXXXXX)
    trap finish EXIT
    trap 'exit 130' INT TERM HUP
    # The user's own login is neither used nor replaced.
    export SMM_CONFIG_DIR=$work/login
    unset SMM_SOCKET

    find_nodes
    enrol_operator
    open_two_links
    disable_one
    expire_one
    back_up
    if [ "${SMM_ACCEPT_RESTORE:-0}" = 1 ]; then
        restore_firewall
        plant_rule
        restart_nftables
        restore_backup
    fi
    if [ "${SMM_ACCEPT_REBOOT:-0}" = 1 ]; then
        reboot_host hub
        reboot_host source
    fi
    revoke_operator
    passed=1
}

check_input() {
    local name
    for name in HUB_SSH_HOST HUB_SSH_USER SOURCE_SSH_HOST SOURCE_SSH_USER HOME_WG_IP SECOND_WG_IP SSH_IDENTITY_FILE; do
        [ -n "${!name:-}" ] || fail "$name is not set; docs/acceptance.md lists the variables"
    done
    for name in SMM_ACCEPT_RESTORE SMM_ACCEPT_REBOOT; do
        [[ ${!name:-0} = [01] ]] || fail "$name must be 0 or 1"
    done
    for name in ssh jq smm; do
        command -v "$name" >/dev/null || fail "$name is not installed on this machine"
    done
    [ -r "$SSH_IDENTITY_FILE" ] || fail "cannot read SSH_IDENTITY_FILE, $SSH_IDENTITY_FILE"
    port=${TARGET_PORT:-22}
    if ! [[ $port =~ ^[1-9][0-9]{0,4}$ ]] || [ "$port" -gt 65535 ]; then fail "TARGET_PORT must be 1 to 65535"; fi
    helper=${HUB_HELPER:-/usr/libexec/smm/smm-policy-helper}
}

find_nodes() {
    step "The hosts answer, and nothing passes yet"
    local nodes address target
    nodes=$(on_hub smm node list --json) || fail "cannot run smm on the hub, over SSH and sudo without a password"
    address=$(remote source ip -json -4 address show smm0 | jq -r '.[0].addr_info[0].local') ||
        fail "cannot read the address of smm0 on the source; has it joined?"
    if [ "${SMM_ACCEPT_REBOOT:-0}" = 1 ]; then
        as_root source true || fail "rebooting the source needs sudo without a password there"
    fi
    source=$(node_at "$address" "$nodes")
    home=$(node_at "$HOME_WG_IP" "$nodes")
    second=$(node_at "$SECOND_WG_IP" "$nodes")
    if [ "$source" = "$home" ] || [ "$source" = "$second" ] || [ "$home" = "$second" ]; then
        fail "the source, HOME_WG_IP and SECOND_WG_IP must be three different nodes"
    fi
    for target in "$home" "$second"; do
        rule_is disabled "$target" ||
            fail "$source has a Link to $target on port $port, which this would disable; set TARGET_PORT to another"
        blocked "$target"
    done
}

enrol_operator() {
    step "A temporary operator logs in over mutual TLS"
    operator=acceptance-$(date +%s)-$$
    on_hub smm operator add "$operator" --lifetime 2h | smm login
    [ "$(smm whoami --json | jq -r .actor)" = "operator:$operator" ] || fail "the hub does not know this machine as $operator"
}

open_two_links() {
    step "Two Links open, each by itself"
    links_made=1
    add "$home"
    open "$home"
    blocked "$second"
    add "$second"
    open "$second"
    open "$home"
}

disable_one() {
    step "One is disabled while the other keeps working"
    smm link disable "$source" "$second" "$port"
    blocked "$second"
    open "$home"
}

expire_one() {
    step "A timed Link ends by itself"
    add "$second" 10s
    open "$second"
    eventually "the timed Link did not end" rule_is disabled "$second"
    blocked "$second"
    open "$home"
}

back_up() {
    step "A backup is made while control serves"
    archive=$(on_hub smm-control backup)
    on_hub test -s "$archive" || fail "the backup $archive is missing or empty"
    [ "$(on_hub stat -c '%U %a' "$archive")" = "root 600" ] || fail "$archive is not root's alone"
    open "$home"
}

restore_firewall() {
    step "smm-firewall restore brings a lost table back, with no node restarted"
    local before
    before=$(source_run)
    # The daemon would mend it first.
    units_stopped=1
    on_hub systemctl stop smm-firewall
    on_hub nft delete table inet ochenstarik_smm
    traffic_is blocked "$home" || fail "traffic passes without the table"
    on_hub smm-firewall restore
    only_home_is_open
    on_hub systemctl start smm-firewall
    [ "$(source_run)" = "$before" ] || fail "the source or its agent restarted"
}

plant_rule() {
    step "A rule planted for a disabled policy passes while control is stopped, then goes"
    on_hub systemctl stop smm-control
    on_hub "$helper" link-connect "$source" "$second" tcp "$port" 10
    open "$second"
    on_hub systemctl start smm-control
    eventually "control left the planted rule" rule_is disabled "$second"
    only_home_is_open
}

restart_nftables() {
    step "The Links outlast systemctl restart nftables"
    on_hub systemctl --quiet is-active nftables || nftables_started=1
    on_hub systemctl restart nftables
    only_home_is_open
}

restore_backup() {
    step "Restoring the backup undoes what was opened since, and not what was closed"
    smm link disable "$source" "$home" "$port"
    add "$second"
    blocked "$home"
    open "$second"
    on_hub smm-control restore "$archive" --yes
    eventually "the operator cannot reach control" smm link list
    blocked "$home"
    add "$home"
    only_home_is_open
}

reboot_host() {
    step "The $1 reboots"
    local before
    before=$(remote "$1" cat /proc/sys/kernel/random/boot_id)
    # The connection may end before the answer comes.
    as_root "$1" systemctl reboot || [ $? = 255 ]
    hang_up "$1"
    patience=600 eventually "the $1 did not come back" rebooted "$1" "$before"
    only_home_is_open
}

revoke_operator() {
    step "The operator is revoked"
    local answer
    eventually "the operator cannot reach control" smm link list
    on_hub smm operator revoke "$operator"
    answer=$(smm link disable "$source" "$home" "$port" --json 2>/dev/null) && fail "the revoked operator is still obeyed"
    jq -e '.status == 401' <<<"$answer" >/dev/null || fail "the revoked operator failed for another reason: $answer"
    open "$home"
}

# Undoes only what this run began, and goes on past errors.
finish() {
    local status=$? left=0 target
    trap '' INT TERM HUP
    set +e
    step "Cleaning up"
    [ -z "${nftables_started:-}" ] || undo systemctl stop nftables
    [ -z "${units_stopped:-}" ] || undo systemctl start smm-firewall smm-control
    if [ -n "${links_made:-}" ]; then
        for target in "$home" "$second"; do
            undo smm link disable "$source" "$target" "$port"
            (eventually "the rule for $target stays" rule_is disabled "$target" && blocked "$target") || left=1
        done
    fi
    [ -z "${operator:-}" ] || undo smm operator revoke "$operator"
    # Restoring it would bring this run's operator and Link back.
    [ -z "${archive:-}" ] || undo rm -f -- "$archive"
    hang_up hub
    hang_up source
    rm -rf "$work"
    if [ "$status$left${passed:-}" != 001 ]; then
        echo THREE_SERVER_ACCEPTANCE=FAIL
        exit $((status ? status : 1))
    fi
    echo THREE_SERVER_ACCEPTANCE=PASS
}

undo() {
    (patience=15 eventually "not cleaned up; run this on the hub: $*" on_hub "$@") || left=1
}

step() { echo "== $*"; }

# Timed, so that even a run that is killed outright leaves nothing open for long.
add() { smm link add "$source" "$1" "$port" --for "${2:-1h}" --reason "acceptance run"; }

open() {
    rule_is active "$1" || fail "link-status does not say active for $1"
    eventually "$source cannot connect to $1 on port $port; does anything listen there?" traffic_is open "$1"
}

blocked() {
    rule_is disabled "$1" || fail "link-status does not say disabled for $1"
    traffic_is blocked "$1" || fail "$source is not kept from $1 on port $port"
}

only_home_is_open() {
    eventually "the Link to $home did not come back" rule_is active "$home"
    open "$home"
    blocked "$second"
}

rule_is() { [ "$(on_hub "$helper" link-status "$source" "$2" tcp "$port")" = "$1" ]; }

# The source prints its verdict, so that a failure of SSH is neither of the two.
traffic_is() {
    local address=$HOME_WG_IP
    [ "$2" = "$home" ] || address=$SECOND_WG_IP
    [ "$(remote source sh -c "timeout 2 bash -c ': </dev/tcp/$address/$port' 2>/dev/null && echo open || echo blocked")" = "$1" ]
}

node_at() {
    jq -er --arg address "$1" '.[] | select(.address == $address) | .nodeId' <<<"$2" ||
        fail "no node has the address $1; \`smm node list\` on the hub shows them"
}

source_run() { remote source sh -c 'cat /proc/sys/kernel/random/boot_id; systemctl show -p InvocationID smm-agent'; }

rebooted() {
    local now
    now=$(remote "$1" cat /proc/sys/kernel/random/boot_id) && [ "$now" != "$2" ]
}

eventually() {
    local failure=$1 end=$((SECONDS + ${patience:-45}))
    shift
    until "$@" >"$work/said" 2>&1; do
        [ "$SECONDS" -lt "$end" ] || { cat "$work/said" >&2 && fail "$failure"; }
        sleep 0.5
    done
}

on_hub() { as_root hub "$@"; }

as_root() {
    local user=$HUB_SSH_USER
    [ "$1" = hub ] || user=$SOURCE_SSH_USER
    if [ "$user" = root ]; then remote "$@"; else remote "$1" sudo -n "${@:2}"; fi
}

remote() { connect "$1" -n "$(printf '%q ' "${@:2}")"; }

hang_up() { connect "$1" -Oexit 2>/dev/null || true; }

connect() {
    local user=$HUB_SSH_USER host=$HUB_SSH_HOST
    [ "$1" = hub ] || user=$SOURCE_SSH_USER host=$SOURCE_SSH_HOST
    ssh -i "$SSH_IDENTITY_FILE" -o IdentitiesOnly=yes -o BatchMode=yes -o ConnectTimeout=10 -o ServerAliveInterval=5 \
        -o ControlMaster=auto -o ControlPath="$work/$1" -o ControlPersist=60 -l "$user" "$2" -- "$host" "${@:3}"
}

main

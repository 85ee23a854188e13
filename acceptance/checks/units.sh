#!/bin/bash
# The units as systemd sees them, and who may use the socket.
# shellcheck source=acceptance/checks/common.bash
. ./common.bash

watchdog_moved() { [ "$(property "$1" "$2" WatchdogTimestampMonotonic)" != "$3" ]; }

# usage: check_exposure HOST UNIT MOST_IN_TENTHS
check_exposure() {
    local exposure
    exposure=$(on "$1" systemd-analyze security --threshold="$3" "$2" | tail -n 1) || fail "too exposed: $exposure"
    ok "$2 has an exposure of $(grep -oE '[0-9]+\.[0-9]' <<<"$exposure")"
}

# usage: check_unit HOST UNIT MOST_EXPOSURE_IN_TENTHS
check_unit() {
    local host=$1 unit=$2
    expect "$unit's type" notify "$(property "$host" "$unit" Type)"
    expect "$unit at boot" enabled "$(property "$host" "$unit" UnitFileState)"
    expect "$unit's crashes" 0 "$(property "$host" "$unit" NRestarts)"
    [[ $(property "$host" "$unit" WatchdogUSec) = [1-9]* ]] || fail "$unit has no watchdog"
    eventually 30 watchdog_moved "$host" "$unit" "$(property "$host" "$unit" WatchdogTimestampMonotonic)"
    [ -n "$(property "$host" "$unit" StatusText)" ] || fail "$unit has no status"
    ok "$unit feeds its watchdog, and says: $(property "$host" "$unit" StatusText)"

    on "$host" journalctl --unit="$unit" --output=json | jq -es 'any(.[] | keys[]; startswith("SMM_"))' >/dev/null ||
        fail "$unit logs no structured field"
    check_exposure "$@"

    on "$host" systemctl stop "$unit"
    expect "$unit's stop" "inactive success" "$(property "$host" "$unit" ActiveState) $(property "$host" "$unit" Result)"
    on "$host" systemctl start "$unit"
}

check_unit hub smm-control 62
check_unit hub smm-firewall 30
check_unit home smm-agent 30
ok "each logs with fields, and stops cleanly"
check_exposure home smm-units@any 15

[[ $(smm console 2>&1) = *http://127.0.0.1:7444/* ]] || fail "smm console prints no link"
[[ $(on hub curl --silent --show-error --fail http://127.0.0.1:7444/) = *'<title>'* ]] || fail "the console serves no page"
blocked source hub.example.com 7444
ok "the console is served, on loopback alone"

on hub useradd --groups smm-admin member
on hub useradd outsider
quietly on hub runuser -u member -- smm link add source home 22
eventually 10 passes source "$HOME_IP" 22
refused smm-admin on hub runuser -u outsider -- smm link disable source home 22
passes source "$HOME_IP" 22
quietly on hub runuser -u member -- smm link disable source home 22
blocked source "$HOME_IP" 22
ok "a member of smm-admin may use the socket, and another user may not"

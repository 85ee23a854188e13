#!/bin/bash
# Two paths are probed all through the hub's shutdown and boot: one with a Link, one without.
# shellcheck source=acceptance/checks/common.bash
. ./common.bash

allowed=$BED/share/7001 forbidden=$BED/share/7002

# Prints when the first datagram to arrive since a time was sent.
first_since() { awk -v since="$2" '$1 > since { print; found = 1; exit } END { exit !found }' "$1"; }

for port in 7001 7002; do
    background home "sink-$port" socat -u "UDP-RECV:$port" "OPEN:/share/$port,creat,append"
done
background source spray "$PROBE" spray "$HOME_IP" 7001 7002
quietly smm link add source home 7001,7002 --udp
eventually 10 test -s "$allowed" -a -s "$forbidden"
# The ruleset that this operator loads at boot still holds the Link that is about to be disabled.
on hub sh -c 'cp /etc/nftables.conf /root && { echo flush ruleset; nft list ruleset; } >/etc/nftables.conf'
quietly smm link disable source home 7002 --udp
closed=$EPOCHREALTIME

for nftables in enable disable; do
    on hub systemctl --quiet "$nftables" nftables
    eventually 10 first_since "$allowed" "$EPOCHREALTIME"
    machine reboot hub
    started=$(on hub journalctl --boot --unit=smm-firewall --output=json | jq -s '.[0].__REALTIME_TIMESTAMP | tonumber / 1e6')
    eventually 30 first_since "$allowed" "$started"
    delay=$(jq -n "($(first_since "$allowed" "$started") - $started) * 100 | round / 100")
    jq -en "$delay <= 5" >/dev/null || fail "the Link passed only $delay s after the units started"
    ok "with nftables.service ${nftables}d, the Link passed $delay s after the units started"
done

sleep 1
on source systemctl stop spray
expect "sinks" "active active" "$(property home sink-7001 ActiveState) $(property home sink-7002 ActiveState)"
if leak=$(first_since "$forbidden" "$closed"); then fail "a forbidden datagram passed at $leak"; fi
ok "no forbidden datagram passed, beside $(wc -l <"$allowed") allowed ones"

on home systemctl stop sink-7001 sink-7002
on hub mv /root/nftables.conf /etc
quietly smm link disable source home 7001 --udp

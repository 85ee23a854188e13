#!/bin/bash
# Removal closes the mesh, and a purge leaves nothing but the backups.
# shellcheck source=acceptance/checks/common.bash
. ./common.bash

# Prints every trace of smm on a host.
traces() {
    on "$1" bash -c '
        find /etc /usr /var /run -iname "*smm*" -not -path "/run/systemd/*" -not -path "/run/host/*" \
            -not -path "/var/backups/smm*"
        grep -H smm /etc/passwd /etc/group /etc/hosts
        ip -brief link | grep smm
        ip xfrm policy
        nft list tables | grep smm
        pgrep -a smm
        pgrep -a wireguard-go
        systemctl list-units --no-legend --all "smm*" | grep -v not-found
        true'
}

background home sink socat -u UDP-RECV:7003 OPEN:/share/7003,creat,append
background source spray "$PROBE" spray "$HOME_IP" 7003
quietly smm link add source home 7003 --udp
eventually 10 test -s "$BED/share/7003"
quietly smm link disable source home 7003 --udp
closed=$EPOCHREALTIME
quietly smm link add source home 22
eventually 10 passes source home.smm 22

quietly on hub apt-get remove -y smm-hub
blocked source "$HOME_IP" 22
on source systemctl stop spray
expect "the sink" active "$(property home sink ActiveState)"
expect "forbidden datagrams" "" "$(awk -v since="$closed" '$1 > since' "$BED/share/7003")"
ok "removing the hub closes its Links, and opens nothing on the way"

install_package hub smm-hub
eventually 30 passes source "$HOME_IP" 22
ok "installing it again brings them back"

# Its service leaves a folder in /run.
units_socket_answers source
archive=$(on hub smm-control backup)
for pair in hub:smm-hub source:smm-agent; do
    host=${pair%:*}
    [ -n "$(traces "$host")" ] || fail "no trace of smm was found on $host before the purge"
    on "$host" apt-get purge -y "${pair#*:}" >"$BED/share/purge-$host" 2>&1 || fail "$(cat "$BED/share/purge-$host")"
    expect "what the purge left on $host" "" "$(traces "$host")"
done
ok "a purge leaves no file, user, unit, process, interface or rule"

on hub test -s "$archive" || fail "the purge deleted $archive"
grep -q "backups in /var/backups/smm are kept" "$BED/share/purge-hub" || fail "the purge did not say where the backups are"
ok "a purge keeps the backups, and says where they are"

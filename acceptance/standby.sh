#!/bin/bash
# usage: acceptance/bed.sh acceptance/standby.sh
# The guide to standby hubs, with the packages and their units. `second` is the standby, and PostgreSQL runs beside the hosts.
# shellcheck source=acceptance/checks/common.bash
. "$(dirname "$0")/checks/common.bash"

state_of() { on "$1" smm hub list --json | jq -er --arg name "$2" '.[] | select(.name == $name) | .state'; }
is() { [ "$(state_of "$1" "$2")" = "$3" ]; }

# A copy, because the server's user may be unable to reach the repository.
mount -t tmpfs tmpfs /var/tmp
server=/var/tmp/postgresql
cp -a "$BED_REPO/target/unpacked/postgresql/." "$server"
install -d -m 700 "$server/data"
tar -C "$server/data" -xf "$server/data.tar"
(cd "$server/data" && sh "$BED_REPO/tests/src/postgres.sh" . 192.0.2.1)
cp "$server/data/ca.pem" "$BED/share/postgres-ca.pem"
LD_LIBRARY_PATH=$server/libraries unshare --ipc --setuid 65534 --setgid 65534 \
    "$server/bin/postgres" -D "$server/data" -k /var/tmp -h 192.0.2.1 >"$BED/postgres.log" 2>&1 &

mkdir "$BED/share/packages"
cp "$BED_REPO"/target/packages/*_"$(dpkg --print-architecture)".deb "$BED/share/packages"
installing=()
for pair in hub:smm-hub second:smm-hub source:smm-agent home:smm-agent; do
    install_package "${pair%:*}" "${pair#*:}" &
    installing+=($!)
done
for job in "${installing[@]}"; do wait "$job"; done
quietly on hub smm-control init --endpoint hub.example.com
for host in source home; do smm node add "$host" 2>/dev/null | quietly on "$host" smm-agent join; done
quietly smm link add source home 7000
background home echo socat TCP-LISTEN:7000,fork,reuseaddr EXEC:cat
converse source "$HOME_IP" 7000

echo hush-hush-7Qx | quietly on hub smm-control store move \
    'postgres://smm@192.0.2.1/smm?sslrootcert=/share/postgres-ca.pem' --password-file /dev/stdin
machine name hub-2.example.com 192.0.2.13
smm hub add hub-2 --endpoint hub-2.example.com 2>/dev/null | quietly on second smm-control join
eventually 20 is hub hub-2 ready
quietly on second systemctl start smm-backup.service
still_conversing
ok "the database moves, and a standby joins and makes its own backup"

process=$(property hub smm-control MainPID)
quietly smm hub promote hub-2
still_conversing
eventually 20 is second hub-1 ready
expect "the deposed control's process" "$process" "$(property hub smm-control MainPID)"
ok "a promotion keeps the connection, and the old hub is a standby with no restart by systemd"

for pair in second:hub hub:second; do
    quietly as_admin "${pair%:*}" 'sudo apt-get install --reinstall -y ./smm-hub_*.deb'
    eventually 20 on "${pair#*:}" sh -c 'smm status | grep -q "; a standby could take over now"'
    still_conversing
done
ok "the hubs are upgraded one at a time, and the connection goes on"

quietly smm hub promote hub-1
eventually 20 is hub hub-2 ready
machine stop hub
eventually 20 is second hub-2 active
still_conversing
quietly on second smm link disable source home 7000
conversation_is_cut source
ok "the standby takes over from a hub that is switched off, and has the off switch"

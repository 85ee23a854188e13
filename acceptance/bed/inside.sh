#!/bin/bash
# The first process in a bed's namespaces: when it ends, the kernel ends all the rest.
set -euo pipefail
export BED=/run/bed PATH=$BED_REPO/acceptance/bed/bin:$PATH:/usr/sbin:/sbin

mount -t tmpfs -o mode=755 bed /run
mkdir -p "$BED/hosts" "$BED/share"
ip link set lo up
ip link add lan address 02:00:c0:00:02:01 type bridge
ip address add 192.0.2.1/24 dev lan
ip link set lan up

ssh-keygen -q -t ed25519 -N '' -f "$BED/key"
echo '127.0.0.1 localhost' >"$BED/names"
# The hosts are cloned from one root, and so is their key.
echo "* $(cat "$BED_ROOT/etc/ssh/ssh_host_ed25519_key.pub")" >"$BED/known_hosts"
printf '%s\n' "IdentityFile $BED/key" "UserKnownHostsFile $BED/known_hosts" 'UpdateHostKeys no' >"$BED/ssh_config"
mount --bind "$BED/names" /etc/hosts
mount --bind "$BED/ssh_config" /etc/ssh/ssh_config

machine name hub.example.com 192.0.2.10
# The first `ip netns add` mounts /run/netns, and must not race with another.
ip netns add first
ip netns delete first
booting=()
for host in hub source home second; do
    machine new "$host" "192.0.2.$((10 + ${#booting[@]}))" &
    booting+=($!)
done
for job in "${booting[@]}"; do wait "$job"; done

# Not the last command, so that bash stays to reap orphans.
"$@" || exit

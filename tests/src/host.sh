#!/bin/sh
# Process 1 of a lab host. The host ends when stdin closes.
set -eu
[ $$ = 1 ]
mount -t proc proc /proc
ip link set lo up

echo ready
# While it waits for cat, the shell reaps the host's orphans. After an exec nothing would.
cat >/dev/null
exit 0

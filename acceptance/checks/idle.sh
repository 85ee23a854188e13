#!/bin/bash
# An idle hub, with a Link open and nodes reporting, writes nothing to the journal.
# shellcheck source=acceptance/checks/common.bash
. ./common.bash

last_pass() { smm status --json | jq -er .lastPass.startedAt; }
passed_since() { [ "$(last_pass)" != "$1" ]; }
all_online() { smm node list --json | jq -e 'all(.status == "online")'; }

quietly smm link add source home 22
eventually 30 all_online
# Ends what is left of SSH logins, whose managers would log their own end.
on hub systemctl stop 'user@*' 'user-*.slice'
sleep 1
on hub journalctl --sync
cursor=$(on hub journalctl --lines=1 --output=json | jq -r .__CURSOR)

began=$SECONDS
eventually 45 passed_since "$(last_pass)"
sleep 1
on hub journalctl --sync
expect "the journal" "" "$(on hub journalctl --quiet --after-cursor="$cursor")"
ok "the hub logged nothing in $((SECONDS - began)) s, across a timer pass"
quietly smm link disable source home 22

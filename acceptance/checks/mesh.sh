#!/bin/bash
# three-server-mesh.sh with both flags, as a user with sudo; and what it leaves when it fails.
# shellcheck source=acceptance/checks/common.bash
. ./common.bash

dpkg-deb --extract "$BED"/share/packages/smm_*.deb "$BED/cli"
export PATH=$BED/cli/usr/bin:$PATH SSH_IDENTITY_FILE=$BED/key HOME_WG_IP=$HOME_IP SECOND_WG_IP=$SECOND
export HUB_SSH_HOST=hub HUB_SSH_USER=admin SOURCE_SSH_HOST=source SOURCE_SSH_USER=admin

nothing_is_left() {
    expect "open Links" 0 "$(smm link list --json | jq length)"
    expect "operators" revoked "$(smm operator list --json | jq -r 'map(.status) | unique | join(" ")')"
    # A restore keeps what it replaced.
    expect "archives" smm-replaced "$(on hub ls /var/backups/smm | sed 's/-[0-9].*//')"
}

SMM_ACCEPT_RESTORE=1 SMM_ACCEPT_REBOOT=1 ../three-server-mesh.sh | tee "$BED/mesh.log"
expect "the last line" THREE_SERVER_ACCEPTANCE=PASS "$(tail -n 1 "$BED/mesh.log")"
nothing_is_left

# A file where the backups' folder belongs fails the run with a Link open and the operator active.
on hub sh -c 'mv /var/backups/smm /var/backups/aside && touch /var/backups/smm'
refused THREE_SERVER_ACCEPTANCE=FAIL ../three-server-mesh.sh
on hub sh -c 'rm /var/backups/smm && mv /var/backups/aside /var/backups/smm'
expect "operators made" 2 "$(smm operator list --json | jq length)"
nothing_is_left
ok "the script cleans up after itself, also when it fails"

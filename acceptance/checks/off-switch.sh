#!/bin/bash
# Root's block and a lost database, inside the units' sandboxes.
# shellcheck source=acceptance/checks/common.bash
. ./common.bash

state() { smm link list --json | jq -r '.[] | select(.targetNodeId == "home" and .port == 22) | .actualState'; }
is_blocked() { [ "$(state)" = Blocked ]; }

quietly smm link add source home 22
eventually 10 passes source "$HOME_IP" 22
on hub systemctl stop smm-control
quietly on hub smm-firewall block source home 22
blocked source "$HOME_IP" 22
on hub systemctl start smm-control
eventually 10 is_blocked
quietly on hub smm-firewall unblock source home 22
eventually 10 passes source "$HOME_IP" 22
ok "root blocks a Link with control stopped, and control reopens it once it is unblocked"

on hub grep -qE "^[0-9a-f-]{36}" /var/lib/smm/mesh/boot-id || fail "smm-firewall has not noted the boot"
database=/var/lib/smm/control/control.db
on hub systemctl stop smm-control
on hub cp -a $database /root/older.db
on hub systemctl start smm-control
quietly smm link disable source home 22
on hub systemctl stop smm-control
on hub sh -c "cp -a $database /root/newer.db; cp /root/older.db $database"
refused "smm-control" on hub systemctl start smm-control
on hub systemctl stop smm-control
on hub journalctl -u smm-control | grep "is an older copy" >/dev/null || fail "control did not say why it stopped"
on hub sh -c "cp /root/newer.db $database; rm /root/older.db /root/newer.db"
on hub systemctl start smm-control
ok "control stops on an older database, and starts on the right one"

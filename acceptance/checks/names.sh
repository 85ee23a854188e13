#!/bin/bash
# The agent's jobs that its sandbox could break: names, and the report of failed units.
# shellcheck source=acceptance/checks/common.bash
. ./common.bash

unnamed() { ! on source grep -F home.smm /etc/hosts; }
reported() { smm node show home --json | grep -F doomed.service; }

quietly smm link add source home 22
eventually 15 passes source home.smm 22
expect home.smm "$HOME_IP" "$(on source getent hosts home.smm | cut -d ' ' -f 1)"
quietly smm link disable source home 22
eventually 15 unnamed
ok "home.smm comes and goes with the Link"

on home systemd-run --quiet --unit=doomed false
eventually 40 reported
on home systemctl reset-failed doomed
ok "a node's failed unit is reported to the hub"

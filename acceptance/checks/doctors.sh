#!/bin/bash
# The backup timer's service, and both doctors on real units.
# shellcheck source=acceptance/checks/common.bash
. ./common.bash

expect "the backup timer" "active enabled" \
    "$(property hub smm-backup.timer ActiveState) $(property hub smm-backup.timer UnitFileState)"
on hub install -m 755 /dev/stdin /usr/local/sbin/copy-off <<'END'
#!/bin/sh
exec cp "$1" /share/copied-off
END
echo Control__BackupCommand=/usr/local/sbin/copy-off | on hub tee -a /etc/smm/control.env >/dev/null
on hub systemctl start "$(property hub smm-backup.timer Unit)"
on hub sed -i /^Control__BackupCommand=/d /etc/smm/control.env
expect "the backups' folder" "root 700" "$(on hub stat -c '%U %a' /var/backups/smm)"
mkdir "$BED/unpacked"
(cd "$BED/unpacked" && tar -xf "$BED/share/copied-off" && sha256sum --quiet -c SHA256SUMS)
ok "the timer's service makes a backup, and hands it to the command that copies it off"

# usage: examine HOST DOCTOR UNIT...
examine() {
    local unit
    eventually 10 on "$1" "$2" doctor
    for unit in "${@:3}"; do
        on "$1" systemctl stop "$unit"
        refused "systemctl .*$unit" on "$1" "$2" doctor
        on "$1" systemctl start "$unit"
        eventually 10 on "$1" "$2" doctor
    done
    ok "$2 doctor finds no fault of smm's, and names a stopped unit"
}

quietly smm link add source home 22
examine hub smm smm-firewall smm-control
examine home smm-agent smm-agent
quietly smm link disable source home 22

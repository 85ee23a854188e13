#!/bin/sh
# Makes the control service's user on a lab hub. $1 is its name, $2 its id, $3 smm's sudoers file.
set -eu
[ -d /run/lab/layers/etc ]

# Each file is replaced, never written through, in case it is a symbolic link out of /etc.
replace_entry() {
    { grep -v -e "^$1:" -e "^[^:]*:[^:]*:$2:" "$3"; echo "$4"; } >"$3.new"
    mv "$3.new" "$3"
}
replace_entry "$1" "$2" /etc/passwd "$1:*:$2:$2::/nonexistent:/usr/sbin/nologin"
replace_entry "$1" "$2" /etc/group "$1:*:$2:"

rm -rf /etc/sudoers /etc/sudoers.d
mkdir /etc/sudoers.d
printf 'Defaults env_reset\nroot ALL=(ALL:ALL) ALL\n@includedir /etc/sudoers.d\n' >/etc/sudoers
printf %s "$3" >/etc/sudoers.d/smm
chmod 440 /etc/sudoers /etc/sudoers.d/smm

#!/bin/bash
# usage: acceptance/bed.sh acceptance/run.sh [CHECK...]
# Installs target/packages in a bed, then runs the named scripts of checks/, by default all.
set -euo pipefail
cd "$(dirname "$0")/checks"

# Any may run alone. Those that leave the hub changed come last.
if [ $# = 0 ]; then
    # lintian is this machine's, so a bed of another release would only repeat it.
    if cmp -s <(grep CODENAME /etc/os-release) <(on hub grep CODENAME /etc/os-release); then set -- lintian; fi
    set -- "$@" mesh units names doctors off-switch shadow rollout boot
    if on hub test -x /usr/bin/podman; then
        set -- "$@" image idle containers podman firewalld sudo-rs
    else
        set -- "$@" direct idle
    fi
    set -- "$@" upgrade move removal
fi

declare -A beside
# usage: await CHECK
await() {
    if [ -n "${beside[$1]:-}" ] && ! wait "${beside[$1]}"; then
        echo "ACCEPTANCE=FAIL in $1"
        exit 1
    fi
    unset "beside[$1]"
}

for check in install "$@"; do
    [ "$check" != containers ] || await image
    echo "#### $check (at $SECONDS s)"
    if [ "$check" = lintian ] || [ "$check" = image ]; then
        # They need none of the mesh's hosts, and the others mostly wait.
        if [ "$check" = lintian ]; then nice ./lintian.sh; else ./image.sh; fi &
        beside[$check]=$!
    elif ! timeout --foreground 300 "./$check.sh"; then
        for host in hub source home; do
            echo "---- the end of the journal on $host"
            on "$host" journalctl --no-pager --quiet --lines=8 --unit='smm-*' || true
        done
        echo "ACCEPTANCE=FAIL in $check"
        exit 1
    fi
done
await lintian
await image
echo "ACCEPTANCE=PASS in $SECONDS s"

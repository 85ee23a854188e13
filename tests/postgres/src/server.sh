#!/bin/sh
# Runs the PostgreSQL that is unpacked in $1 until stdin closes. Prints the folder of its socket once it is ready.
set -eu
programs=$1
folder=$(mktemp -d -t smm-postgres.XXXXXX)
trap 'rm -rf "$folder"' EXIT
mkdir "$folder/data" "$folder/programs"
tar -C "$folder/data" -xf "$programs/data.tar"

set --
if [ "$(id -u)" = 0 ]; then
    # The server refuses to run as root, and the programs' own folder may be closed to other users.
    chown -R 65534:65534 "$folder"
    # shellcheck disable=SC2016 # for the inner shell
    set -- unshare --mount sh -ec 'mount --bind -o ro "$1" "$2"; shift 2; exec "$@"' mount "$programs" "$folder/programs" \
        setpriv --reuid 65534 --regid 65534 --clear-groups
    programs=$folder/programs
fi
cd "$folder"
"$@" env -i LD_LIBRARY_PATH="$programs/libraries" "$programs/bin/postgres" -D data -F -k "$folder" \
    -c listen_addresses= -c max_connections=200 -c full_page_writes=off >log 2>&1 &
server=$!
trap 'kill -QUIT "$server" || :; wait; rm -rf "$folder"' EXIT
trap exit HUP INT PIPE TERM

until grep -qs '^ready' data/postmaster.pid; do
    kill -0 "$server" || { cat log >&2; exit 1; }
    sleep 0.02
done
echo "$folder"
# Whoever reads the test's output would wait for this process too.
exec >/dev/null 2>&1
cat

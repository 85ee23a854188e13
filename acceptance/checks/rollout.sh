#!/bin/bash
# A rolling restart under load, and the limits of what the agent may do to units.
# shellcheck source=acceptance/checks/common.bash
. ./common.bash

SHOP=/repo/acceptance/checks/shop
shop=$BED/share/shop
options=(--url /healthz --grace 2s --yes)

starts() { sort "$shop/starts" | xargs; }
requests() { grep -c "^$1" "$shop/requests" || true; }
served_beyond() { [ "$(requests "served $1")" -gt "$2" ]; }
both_serve() { for host in home second; do eventually 10 served_beyond "$host" "$(requests "served $host")"; done; }
newest_order() { smm change list --json | jq -e '.[0].id'; }
log() { smm change log --json "$1" | jq -s flatten; }

mkdir "$shop"
touch "$shop/requests"
for host in home second; do
    on "$host" tee /run/systemd/system/shop.service >/dev/null <<EOF
[Service]
ExecStartPre=$SHOP prepare $host
ExecStart=$SHOP listen $host
SuccessExitStatus=143
EOF
    echo Agent__Units=shop | on "$host" tee -a /etc/smm/agent.env >/dev/null
    on "$host" systemctl start shop
    quietly smm link add source "$host" 8080
done
for address in "$HOME_IP" "$SECOND"; do eventually 10 passes source "$address" 8080; done
for pair in 1 2; do
    background source "buyer-home-$pair" "$SHOP" buy "$HOME_IP" "$SECOND"
    background source "buyer-second-$pair" "$SHOP" buy "$SECOND" "$HOME_IP"
done

both_serve
: >"$shop/starts"
quietly smm rollout restart shop --nodes home,second "${options[@]}"
both_serve
expect "the restarts" "home second" "$(starts)"
expect "lost requests" "" "$(grep -v ^served "$shop/requests" || true)"
ok "a rolling restart restarts each unit once, and loses none of $(requests served) requests"

# With one node to a batch, a task is ready when the one before it is done.
waits=$(log "$(newest_order)" | jq -er '
    def ms: (.[:19] + "Z" | fromdate) * 1000 + ("0" + .[19:-1] | tonumber) * 1000 | round;
    map(select(.task)) | [range(1; length) as $line | .[$line - 1:$line + 1]
        | select(.[1].event == "started" and (.[1].stage | test("restart|check"))) | (.[1].at | ms) - (.[0].at | ms)]
    | "\(min) to \(max) ms, over \(length) tasks"')
echo "measured: from a task being ready to its agent starting it, $waits"

for host in home second; do
    on "$host" systemctl restart shop
    eventually 10 on "$host" curl --silent --fail http://127.0.0.1:8080/
done
touch "$shop/enough"
[ "$(requests 'lost at')" -gt 0 ] || fail "plain restarts lost no request, so this load proves nothing"
ok "plain restarts, one node at a time under the same load, lose $(requests lost)"

sshd=$(property home ssh InvocationID)
refused 'not in Agent__Units' smm rollout restart ssh --nodes home --grace 1s --yes
quietly smm change rollback "$(newest_order)"
expect "the unit that is not listed" "$sshd" "$(property home ssh InvocationID)"
eventually 10 passes source "$HOME_IP" 8080
ok "a unit that is not listed is refused and untouched"

: >"$shop/starts"
refused 'access denied|authentication required' on home runuser -u smm-agent -- systemctl --no-ask-password restart shop
refused 'permission denied' ask_for_restart home admin shop
expect "the restarts" "" "$(starts)"
ok "the agent's user cannot restart a unit itself, and another user cannot use its socket"

touch "$shop/hold"
quietly smm rollout restart shop --nodes home --detach "${options[@]}"
order=$(newest_order)
eventually 15 test -s "$shop/starts"
on home systemctl kill --kill-who=main --signal=KILL smm-agent
rm "$shop/hold"
quietly smm change log --follow "$order"
expect "claims of the restart" 2 "$(log "$order" | jq 'map(select(.stage == "restart" and .event == "started")) | length')"
expect "the restarts" home "$(starts)"
ok "an agent that is killed in mid-restart claims the task again, and does not repeat the restart"

on home systemctl reset-failed smm-agent
for host in home second; do
    on "$host" systemctl stop shop
    on "$host" sed -i /^Agent__Units=/d /etc/smm/agent.env
    quietly smm link disable source "$host" 8080
done

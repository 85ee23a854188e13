#!/bin/bash
# A direct Link, inside the units' sandboxes.
# shellcheck source=acceptance/checks/common.bash
. ./common.bash

is_direct() { smm link list --json | jq -e '.[0].path.way == "direct"'; }
passed_by_hub() { on hub nft -j list set inet ochenstarik_smm live | jq '[.. | .packets? // empty] | add'; }
is_recorded() { smm flows --to home --since 1m | grep direct; }
has_no_tunnel() { ! on home ip link show smm1; }

quietly smm link add source home 22 --direct
eventually 15 is_direct
passes source "$HOME_IP" 22 || fail "the direct Link does not pass"
expect "packets through the hub" 0 "$(passed_by_hub)"
on home smm-agent status | grep "1 of 1 path in use" >/dev/null || fail "the agent does not show its path"
eventually 15 is_recorded
quietly smm link disable source home 22
blocked source "$HOME_IP" 22
eventually 5 has_no_tunnel
ok "a direct Link passes by the hub, is recorded, and is cut"

#!/bin/bash
# The packages keep to Debian's policy.
# shellcheck source=acceptance/checks/common.bash
. ./common.bash

lintian --allow-root --fail-on error "$BED"/share/packages/*.deb
ok "lintian finds no error"

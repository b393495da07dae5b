#!/usr/bin/env bash
set -euo pipefail
. .ci/lib.sh
apt_install iproute2 nftables shellcheck
shellcheck loadtest/netns.sh
make test-netns

#!/usr/bin/env bash
set -euo pipefail
. .ci/lib.sh
apt_install curl jq
command -v promtool || apt_install prometheus
make test-metrics

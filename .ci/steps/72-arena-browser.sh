#!/usr/bin/env bash
set -euo pipefail
. .ci/lib.sh
apt_install chromium
make test-arena-web

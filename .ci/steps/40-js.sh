#!/usr/bin/env bash
set -euo pipefail
. .ci/lib.sh
apt_install chromium
make lint-js test-sdk-js

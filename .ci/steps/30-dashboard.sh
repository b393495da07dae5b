#!/usr/bin/env bash
set -euo pipefail
. .ci/lib.sh
command -v chromium || command -v google-chrome || apt_install chromium
make lint-dashboard test-dashboard

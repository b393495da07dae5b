#!/usr/bin/env bash
set -euo pipefail
. .ci/lib.sh
command -v chromium || command -v google-chrome || apt_install chromium
command -v firefox-esr || command -v firefox || apt_install firefox-esr
make lint-dashboard lint-pages test-dashboard

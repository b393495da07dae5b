#!/usr/bin/env bash
set -euo pipefail
. .ci/lib.sh
apt_install chromium
command -v firefox-esr || command -v firefox || apt_install firefox-esr
make test-arena-web

#!/usr/bin/env bash
set -euo pipefail
. .ci/lib.sh
apt_install chromium cmake libsodium-dev clang-tidy
make lint-trial trial TRIAL_FLAGS=-untimed

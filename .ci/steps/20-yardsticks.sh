#!/usr/bin/env bash
set -euo pipefail
. .ci/lib.sh
apt_install clang-tidy libenet-dev
make lint-yardsticks

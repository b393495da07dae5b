#!/usr/bin/env bash
set -euo pipefail
. .ci/lib.sh
apt_install cmake g++ pkg-config libsodium-dev
make test-c

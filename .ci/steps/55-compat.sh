#!/usr/bin/env bash
set -euo pipefail
. .ci/lib.sh
apt_install git cmake g++ libsodium-dev mono-mcs mono-runtime libmono-system-core4.0-cil shellcheck
shellcheck test/compat.sh
make compat

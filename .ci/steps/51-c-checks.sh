#!/usr/bin/env bash
set -euo pipefail
. .ci/lib.sh
apt_install cmake g++ libsodium-dev clang clang-tidy libclang-rt-14-dev
make check-c-abi lint-c fuzz-c

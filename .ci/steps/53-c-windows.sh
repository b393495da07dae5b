#!/usr/bin/env bash
set -euo pipefail
. .ci/lib.sh
apt_install cmake gcc-mingw-w64-x86-64 wine wine64
make test-c-windows

#!/usr/bin/env bash
set -euo pipefail
. .ci/lib.sh
apt_install git jq perl zip
make test-dist

#!/usr/bin/env bash
set -euo pipefail
. .ci/lib.sh
apt_install curl jq shellcheck strace systemd
make test-deploy

#!/usr/bin/env bash
set -euo pipefail
make lint-arena-web check-arena-page

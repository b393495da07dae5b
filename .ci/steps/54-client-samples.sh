#!/usr/bin/env bash
set -euo pipefail
make test-client-samples

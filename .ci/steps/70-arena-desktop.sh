#!/usr/bin/env bash
set -euo pipefail
. .ci/lib.sh
apt_install pkg-config libwayland-dev libx11-dev libx11-xcb-dev libxkbcommon-x11-dev libgles2-mesa-dev libegl1-mesa-dev \
	libffi-dev libxcursor-dev libxfixes-dev libvulkan-dev libgl1-mesa-dri xvfb xauth xdotool imagemagick
make lint-arena test-arena

#!/usr/bin/env bash
# Runs the Dockerfile's build command, and then the result as the Compose file would, without a Docker engine.
# As root, it runs in a root directory that holds only what the image does, and as the image's user.
# shellcheck source=deploy/checks/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

instruction() { sed -n "s/^$1 //p" "$checkout/deploy/Dockerfile"; }

mkdir -p out image/usr/local/bin
instruction RUN | sed "s|/out/|$scratch/out/|g" | (cd "$checkout" && TARGETOS=linux TARGETARCH=$(go env GOARCH) VERSION=v0.0.0-check bash -e)
mv out/tickrelay image/usr/local/bin
mv out/data image
binary=image$(instruction ENTRYPOINT | jq -r '.[0]')
"$binary" version | grep v0.0.0-check
if ldd "$binary" 2>/dev/null; then
	fail "the binary is not static"
fi

variables=("$(instruction ENV)" "$(sed -n 's/^ *\(TICKRELAY_ROOMS_FILE\): /\1=/p' "$checkout/deploy/compose.yaml")")
if ((EUID == 0)); then
	chown "$(instruction USER)" image/data
	container=(env "${variables[@]}" chroot --userspec "$(instruction USER)" image "${binary#image}")
else
	container=(env "${variables[@]/=/=$scratch/image}" "$binary")
fi
export TICKRELAY_LISTEN=127.0.0.1:0 TICKRELAY_ADMIN=127.0.0.1:0 TICKRELAY_ADMIN_TOKEN=check TICKRELAY_DRAIN_TIMEOUT=10m
start_relay "${container[@]}" "$(instruction CMD | jq -r '.[0]')"
key=$(printed key)
TICKRELAY_ADMIN=$(printed admin) "${container[@]}" admin ready
TICKRELAY_ADMIN=$(printed admin) "${container[@]}" admin create kept
"$binary" ping "$address"
stop_relay
start_relay "${container[@]}" serve
[[ $(printed key) == "$key" ]] || fail "the key did not survive a restart"
TICKRELAY_ADMIN=$(printed admin) "${container[@]}" admin members kept || fail "the room did not survive a restart"
stop_relay

#!/usr/bin/env bash
# Runs a relay and ordered bots in two new network namespaces, each of which drops 10% of the UDP that
# comes in, and checks that every message arrives. Usage: netns.sh TICKRELAY
set -euo pipefail

tickrelay=${1:?usage: netns.sh TICKRELAY}
if [[ $(uname) != Linux ]] || ((EUID != 0)); then
	echo "skipped: network namespaces need root on Linux"
	exit 0
fi

relay=tickrelay-relay-$$ bots=tickrelay-bots-$$
made=() server=
clean_up() {
	if [[ $server ]]; then
		kill "$server" || true
		wait "$server" || true
	fi
	for namespace in "${made[@]}"; do ip netns delete "$namespace"; done
}
trap clean_up EXIT

for namespace in "$relay" "$bots"; do
	ip netns add "$namespace"
	made+=("$namespace")
	ip netns exec "$namespace" nft -f - <<-'RULES'
		table inet lossy {
			chain input {
				type filter hook input priority 0
				meta l4proto udp numgen random mod 10 == 0 counter drop
			}
		}
	RULES
done
ip -n "$relay" link add wire type veth peer name wire netns "$bots"
ip -n "$relay" address add 192.0.2.1/24 dev wire
ip -n "$bots" address add 192.0.2.2/24 dev wire
ip -n "$relay" link set wire up
ip -n "$bots" link set wire up

# The bots repeat their hellos until the relay is up.
ip netns exec "$relay" timeout 180 "$tickrelay" serve --listen 192.0.2.1:7777 --drain-timeout 0s >/dev/null &
server=$!
report=$(ip netns exec "$bots" timeout 150 "$tickrelay" loadtest --addr 192.0.2.1:7777 --mode ordered --duration 5s --json) || failed=$?
echo "$report"

for namespace in "$relay" "$bots"; do
	rules=$(ip netns exec "$namespace" nft list table inet lossy)
	if ! [[ $rules =~ packets\ ([1-9][0-9]*) ]]; then
		echo "FAIL: $namespace dropped nothing" >&2
		exit 1
	fi
	echo "$namespace dropped ${BASH_REMATCH[1]} packets"
done
if [[ ${failed-} || $report != *'"delivered":1,'* || $report != *'"missing":0,'* ]]; then
	echo "FAIL: not every message arrived once and in order" >&2
	exit 1
fi
echo "ok: every message arrived once and in order"

#!/usr/bin/env bash
# Runs a command in a new network namespace whose loopback drops 5% of its packets, UDP and TCP alike, but for
# those of NATS on port 4222. Usage: lossy.sh COMMAND...
set -euo pipefail

if [[ $(uname) != Linux ]] || ((EUID != 0)); then
	echo "skipped: network namespaces need root on Linux"
	exit 0
fi

namespace=tickrelay-lossy-$$
ip netns add "$namespace"
trap 'ip netns delete "$namespace"' EXIT
ip -n "$namespace" link set lo up
ip netns exec "$namespace" nft -f - <<-'RULES'
	table inet lossy {
		chain input {
			type filter hook input priority 0
			tcp sport 4222 accept
			tcp dport 4222 accept
			meta l4proto udp numgen random mod 20 == 0 counter drop
			meta l4proto tcp numgen random mod 20 == 0 counter drop
		}
	}
RULES
TICKRELAY_LOSSY=1 ip netns exec "$namespace" "$@"

rules=$(ip netns exec "$namespace" nft list table inet lossy)
for protocol in udp tcp; do
	if ! [[ $(grep "l4proto $protocol" <<<"$rules") =~ packets\ ([1-9][0-9]*) ]]; then
		echo "FAIL: no $protocol packet was dropped" >&2
		exit 1
	fi
	echo "dropped ${BASH_REMATCH[1]} $protocol packets"
done

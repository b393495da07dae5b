# shellcheck shell=bash
# For the checks to source. It leaves them in an empty directory outside the checkout.
set -euo pipefail
checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
module=$(cd "$checkout" && go list -m)
scratch=$(mktemp -d)
relay_pid=
trap '[[ -z $relay_pid ]] || kill -KILL "$relay_pid" 2>/dev/null || true; rm -rf "$scratch"' EXIT
export checkout module
cd "$scratch"

fail() {
	echo "FAIL: $*" >&2
	exit 1
}

# printed WORD waits for the relay's line "WORD VALUE", and prints the value.
printed() {
	for _ in {1..300}; do
		grep -m 1 "^$1 " "$scratch/relay.out" | cut -d ' ' -f 2 && return
		sleep 0.1
	done
	fail "the relay printed no $1"
}

# start_relay COMMAND... runs it in the background, and sets address.
start_relay() {
	: >"$scratch/relay.out"
	"$@" >"$scratch/relay.out" &
	started_pid=$! relay_pid=$!
	address=$(printed address)
	export address
}

# stop_relay expects SIGTERM to end it with status 0.
stop_relay() {
	kill -TERM "$relay_pid"
	wait "$started_pid" || fail "the relay exited with $?"
	relay_pid=
}

# load_test BINARY [FLAG...] runs 128 bots. How fast is the benchmarks' business: a busy machine may drop some.
load_test() {
	"$1" loadtest --json "${@:2}" >"$scratch/report.json"
	jq -ec 'select(.bots == 128 and .delivered > 0.9) | {bots, deliveries_per_s, delivered}' "$scratch/report.json" ||
		fail "load test: $(cat "$scratch/report.json")"
}

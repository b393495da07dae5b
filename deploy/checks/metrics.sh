#!/usr/bin/env bash
# Under 128 bots and a scrape a second, promtool accepts the metrics and serve stays under 32 MB resident.
# shellcheck source=deploy/checks/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

binary=$checkout/bin/tickrelay
start_relay "$binary" serve --listen 127.0.0.1:0 --tick-rate 12 --admin 127.0.0.1:0 --drain-timeout 0s
admin=$(printed admin)
load_test "$binary" --addr "$address" &
for _ in {1..10}; do
	sleep 1
	curl -fsS --noproxy '*' "$admin/metrics" >scraped
done
wait $!
curl -fsS --noproxy '*' "$admin/metrics" >scraped
peak=$(awk '$1 == "VmHWM:" { print $2 * 1024 }' "/proc/$relay_pid/status")
stop_relay

promtool check metrics <scraped
promtool check rules "$checkout/deploy/alerts.yaml"
grep -q '^tickrelay_deliveries_total [1-9]' scraped || fail "no deliveries were counted"
grep -oh 'tickrelay_[a-z_]*[a-z]' "$checkout"/{deploy/alerts.yaml,docs/operations.md} | sort -u | while read -r name; do
	grep -q "^$name" scraped || fail "the alerts or the manual name $name, which is no metric"
done
echo "peak resident memory: $peak bytes"
((peak < 32000000)) || fail "over 32 MB"

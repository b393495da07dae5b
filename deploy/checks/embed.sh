#!/usr/bin/env bash
# Another module embeds relay and client, and links neither Prometheus nor NATS.
# shellcheck source=deploy/checks/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

cp "$checkout/deploy/checks/testdata/embedder/main.go" "$checkout/go.sum" .
go mod init example.com/embedder
go mod edit -require "$module@v0.0.0" -replace "$module=$checkout"
CGO_ENABLED=0 go build -mod=mod -trimpath -o embedder .
[[ $(./embedder) == hello ]] || fail "the message did not come back"
go version -m embedder | awk '$1 == "dep" { print $2 }' | tee linked
grep -q gnet linked || fail "the list of linked modules lacks gnet"
if grep -E 'prometheus|nats-io' linked; then
	fail "an embedder links these"
fi

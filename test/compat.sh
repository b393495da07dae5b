#!/usr/bin/env bash
# Tests today's relay and clients against those of each commit in testdata/releases.txt.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
checkout=$PWD
builds=$checkout/build/compat
# The first release has no puppets for Go and TypeScript. Those of this commit use nothing newer.
first_puppets=7d295eb94c34e025d7d609f452aff6fceba9fcec

fail() {
	echo "compat: $*" >&2
	exit 1
}

# extract COMMIT FOLDER writes the source of a release, with its npm packages.
extract() {
	local commit=$1 source=$2 puppet
	git cat-file -e "$commit^{commit}" 2>/dev/null ||
		fail "this clone lacks the release $commit (if it is shallow, run: git fetch --unshallow)"
	if [[ ! -e $source/.complete ]]; then
		rm -rf "$source"
		mkdir -p "$source"
		git archive "$commit" | tar -x -C "$source"
		npm ci --prefix "$source/sdk/js" --no-audit --no-fund --silent
		touch "$source/.complete"
	fi
	for puppet in test/crosstest/gopuppet sdk/js/test/puppet.ts; do
		git cat-file -e "$commit:$puppet" 2>/dev/null || git archive "$first_puppets" "$puppet" | tar -x -C "$source"
	done
}

# build SOURCE FOLDER builds the relay, and a puppet of each client.
build() (
	local out=$2
	cd "$1"
	mkdir -p "$out/csharp"
	CGO_ENABLED=0 go build -buildvcs=false -trimpath -o "$out/tickrelay" ./cmd/tickrelay
	CGO_ENABLED=0 go build -buildvcs=false -trimpath -o "$out/gopuppet" ./test/crosstest/gopuppet/main
	sdk/js/node_modules/.bin/esbuild sdk/js/test/puppet.ts --bundle --platform=node --log-level=warning --outfile="$out/puppet.cjs"
	cmake -S sdk/c -B "$out/c" -DTICKRELAY_TESTS=ON -DCMAKE_BUILD_TYPE=Debug >/dev/null
	cmake --build "$out/c" -j 2 --target puppet -- -s >/dev/null
	cp "$out/c/libtickrelay.so" "$out/csharp"
	mcs -langversion:7.2 -unsafe -out:"$out/csharp/Puppet.exe" sdk/csharp/Runtime/*.cs sdk/csharp/Tests~/Puppet.cs
)

# sdk_tests RELEASE CLIENT RELAY runs the TypeScript tests of a release's source on the client of
# another source, against a relay program. They ask for nothing that the release lacks.
sdk_tests() (
	local release=$1/sdk/js client=$2/sdk/js scratch=$builds/sdk-tests
	rm -rf "$scratch"
	mkdir -p "$scratch"
	cp -R "$release/test" "$client"/{src,package.json,tsconfig.json} "$scratch"
	ln -s "$client/node_modules" "$scratch"
	cd "$scratch"
	TICKRELAY=$3 node --import tsx --test --test-reporter=dot --test-concurrency=2 test/rooms.test.ts test/link.test.ts
)

mapfile -t releases < <(awk 'NF && $1 !~ /^#/ { print $1 }' testdata/releases.txt)
((${#releases[@]})) || fail "testdata/releases.txt names no release"
for commit in "${releases[@]}"; do
	extract "$commit" "$builds/$commit/source"
done

new=$builds/today
build "$checkout" "$new"
go build -buildvcs=false -o "$new/nats-server" github.com/nats-io/nats-server/v2
go test -c -o "$new/crosstest" ./test/crosstest
for commit in "${releases[@]}"; do
	echo "compat: against $commit"
	old=$builds/$commit
	build "$old/source" "$old"
	mcs -langversion:7.2 -unsafe -out:"$new/csharp/OldPuppet.exe" sdk/csharp/Runtime/*.cs "$old/source/sdk/csharp/Tests~/Puppet.cs"
	TICKRELAY_OLD_BUILD=$old TICKRELAY_NEW_BUILD=$new go test -count=1 -failfast -parallel 4 -run '^TestCompat' ./test/crosstest
	TICKRELAY_OLD_BUILD=$old TICKRELAY_NEW_BUILD=$new test/lossy.sh "$new/crosstest" -test.run '^TestLossy' -test.timeout 5m
	sdk_tests "$old/source" "$old/source" "$new/tickrelay"
	sdk_tests "$old/source" "$checkout" "$old/tickrelay"
done

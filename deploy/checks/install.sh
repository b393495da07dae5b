#!/usr/bin/env bash
# "go install" of the last commit, fetched from a git URL, gives a binary that runs the load test.
# shellcheck source=deploy/checks/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

git clone -q --bare "$checkout" origin.git
git config --file gitconfig "url.file://$scratch/origin.git.insteadOf" "https://$module"
git config --file gitconfig protocol.file.allow always
# A module cache of its own keeps the commit out of the real one, which supplies the dependencies.
proxy=file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)
(cd "$checkout" && go mod download)
GIT_CONFIG_GLOBAL=$scratch/gitconfig GONOPROXY=$module GOSUMDB=off GOPROXY=$proxy GOMODCACHE=$scratch/modules GOBIN=$scratch CGO_ENABLED=0 \
	go install -modcacherw -trimpath "$module/cmd/tickrelay@$(git -C origin.git rev-parse HEAD)" 2>install.log || fail "$(cat install.log)"
./tickrelay version
load_test ./tickrelay

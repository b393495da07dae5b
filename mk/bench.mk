ROWS ?= arena,parties,browsers,light,idle,large,delay
PEERS ?= floor,enet
ROUNDS ?= 3
CHART ?=

.PHONY: bench bench-outlive lint-yardsticks test-netns test-flood

bench: build ## Measure CPU and delay beside ENet, the floor and the first release; needs Linux, git's history, gcc and libenet-dev. Takes ROWS, ROUNDS, PEERS and CHART
	go -C loadtest/yardsticks run ./compare -root "$(CURDIR)" -rows $(ROWS) -peers $(PEERS) -rounds $(ROUNDS) -chart "$(abspath $(CHART))"

lint-yardsticks: $(LINT) ## Lint and test the benchmark's own module; needs clang-tidy and libenet-dev
	cd loadtest/yardsticks && $(LINT) run --allow-parallel-runners ./...
	go -C loadtest/yardsticks test ./...
	clang-tidy --quiet --warnings-as-errors='*' loadtest/yardsticks/enet/fanout.c -- -Wall -Wextra

bench-outlive: build ## Measure the pause of a move, and the restart of a relay with 1,000 rooms; needs Linux
	go test -run '^$$' -bench 'Move' -benchtime 50x ./relay/cluster
	TESTED_BINARY="$(CURDIR)/bin/tickrelay" go test -run '^$$' -bench 'Restart' -benchtime 1x -count 5 ./loadtest

test-netns: build ## Check that ordered messages survive 10% loss between network namespaces; needs root, iproute2 and nftables
	loadtest/netns.sh bin/tickrelay

test-flood: build ## Check that a relay on loopback serves its players under junk and hellos; needs Linux and two idle cores
	TESTED_BINARY="$(CURDIR)/bin/tickrelay" go test -count=1 -v -run '^TestFlood$$' ./loadtest

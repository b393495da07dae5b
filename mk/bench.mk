PEERS ?= floor,enet
ROUNDS ?= 3
COMPARE = go -C loadtest/yardsticks run ./compare -tickrelay "$(CURDIR)/bin/tickrelay" -build "$(CURDIR)/build/yardsticks" -peers $(PEERS) -rounds $(ROUNDS)

.PHONY: bench lint-yardsticks test-netns test-flood

bench: build ## Compare relay CPU with ENet's and the floor; needs Linux, gcc and libenet-dev. PEERS=floor,enet,nats adds NATS
	$(COMPARE) -workloads arena -modes unreliable,state,ordered
	$(COMPARE) -workloads parties

lint-yardsticks: $(LINT) ## Lint and compile the benchmark's own module; needs clang-tidy and libenet-dev
	cd loadtest/yardsticks && $(LINT) run --allow-parallel-runners ./...
	clang-tidy --quiet --warnings-as-errors='*' loadtest/yardsticks/enet/fanout.c -- -Wall -Wextra

test-netns: build ## Check that ordered messages survive 10% loss between network namespaces; needs root, iproute2 and nftables
	loadtest/netns.sh bin/tickrelay

test-flood: build ## Check that a relay on loopback serves its players under junk and hellos; needs Linux and two idle cores
	TESTED_BINARY="$(CURDIR)/bin/tickrelay" go test -count=1 -v -run '^TestFlood$$' ./loadtest

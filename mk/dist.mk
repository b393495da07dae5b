VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
DIST_PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

.PHONY: dist test-dist

dist: ## Write release archives and their checksums to dist/
	deploy/dist.sh '$(VERSION)' $(DIST_PLATFORMS)

test-dist: dist ## Load-test the archive's binary and `go install`, and embed the packages, outside the checkout
	deploy/checks/archive.sh
	deploy/checks/install.sh
	deploy/checks/embed.sh

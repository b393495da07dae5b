ARENA := examples/arena
ARENA_WEB := $(ARENA)/web
ARENA_PAGE := internal/demo/page
# Not ./..., which would find Go files in node_modules.
ARENA_PACKAGES := . ./web/test/udpplayer

.PHONY: arena test-arena lint-arena arena-page check-arena-page lint-arena-web test-arena-web arena-web-tools test-js

arena: ## Write bin/arena, the desktop game; needs the libraries in docs/arena.md
	go build -C $(ARENA) -trimpath -o $(CURDIR)/bin/arena .

test-arena: ## Test the desktop game; also needs Xvfb, xdotool and ImageMagick
	go test -C $(ARENA) .

lint-arena: $(LINT) ## Vet and lint the desktop game
	go vet -C $(ARENA) $(ARENA_PACKAGES)
	cd $(ARENA) && $(LINT) run --allow-parallel-runners $(ARENA_PACKAGES)

arena-web-tools:
	@set -e; for dir in sdk/js $(ARENA_WEB); do \
		[ $$dir/node_modules/.package-lock.json -nt $$dir/package-lock.json ] || npm ci --prefix $$dir; \
	done

arena-page: arena-web-tools ## Rebuild the page of tickrelay demo, after a change to it or to sdk/js
	cd $(ARENA_WEB) && npm run --silent build -- $(CURDIR)/$(ARENA_PAGE)

check-arena-page: arena-web-tools ## Fail if that page is out of date
	rm -rf build/arena-page
	cd $(ARENA_WEB) && npm run --silent build -- $(CURDIR)/build/arena-page
	@diff -rq build/arena-page $(ARENA_PAGE) || { echo "$(ARENA_PAGE) is out of date: run make arena-page, and commit it"; exit 1; }

lint-arena-web: arena-web-tools ## Type-check and lint the page
	cd $(ARENA_WEB) && npm run --silent check

test-arena-web: arena-web-tools test-arena-page ## Test the page in browsers, and its rules against those in Go
	cd $(ARENA_WEB) && npm test

test-js: test-arena-web

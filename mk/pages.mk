PAGES := test/pages
PAGES_TOOLS := $(PAGES)/node_modules/.package-lock.json
BROWSERS ?= chromium firefox

.PHONY: lint-pages test-dashboard dashboard-screenshot test-arena-page

$(PAGES_TOOLS): $(PAGES)/package-lock.json
	cd $(PAGES) && npm ci --no-audit --no-fund

in_each_browser = @set -e; cd $(PAGES); for browser in $(BROWSERS); do \
	echo "$(1) in $$browser"; \
	BROWSER=$$browser node --import tsx --test --test-reporter spec $(1); \
done

lint-pages: $(PAGES_TOOLS) sdk/js/node_modules/.package-lock.json ## Type-check and lint the browser tests of both pages
	cd $(PAGES) && $(CURDIR)/sdk/js/node_modules/.bin/tsc && $(CURDIR)/sdk/js/node_modules/.bin/eslint .

test-dashboard: build $(PAGES_TOOLS) ## Test the dashboard in each of BROWSERS (chromium firefox); needs Node
	$(call in_each_browser,dashboard.test.ts)

dashboard-screenshot: build $(PAGES_TOOLS) ## Rewrite docs/images/dashboard.png
	cd $(PAGES) && SCREENSHOT=$(CURDIR)/docs/images/dashboard.png node --import tsx --test --test-name-pattern '128 bots' dashboard.test.ts

test-arena-page: build $(PAGES_TOOLS) sdk/js/node_modules/.package-lock.json ## Test the page of tickrelay demo in each of BROWSERS; needs Node
	CGO_ENABLED=0 go build -C $(ARENA) -o $(CURDIR)/bin/udpplayer ./web/test/udpplayer
	$(call in_each_browser,arena.test.ts)

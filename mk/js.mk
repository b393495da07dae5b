.PHONY: test-js lint-js test-sdk-js

test-js: lint-js test-sdk-js ## Check and test the JavaScript parts; needs Node and Chromium

lint-js: sdk/js/node_modules/.package-lock.json ## Run tsc and eslint on sdk/js
	cd sdk/js && npm run --silent check

test-sdk-js: build sdk/js/node_modules/.package-lock.json
	cd sdk/js && npm test --silent

sdk/js/node_modules/.package-lock.json: sdk/js/package-lock.json
	cd sdk/js && npm ci --no-audit --no-fund

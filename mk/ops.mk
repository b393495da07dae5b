DASHBOARD_TOOLS := relay/admin/node_modules/.package-lock.json

.PHONY: docs-config lint-dashboard test-metrics test-deploy

docs-config: ## Rewrite docs/configuration.md from the flags of serve
	go test ./cmd/tickrelay/internal/serve -run '^TestConfigurationPageIsCurrent$$' -update-config-page

$(DASHBOARD_TOOLS): relay/admin/package-lock.json
	cd relay/admin && npm ci --no-audit --no-fund

lint-dashboard: $(DASHBOARD_TOOLS) ## Lint and type-check the dashboard; needs Node
	cd relay/admin && npm run check

test-metrics: build ## Check the metrics, the alerts and the memory of serve under 128 bots; needs promtool and Linux
	deploy/checks/metrics.sh

test-deploy: ## Run the commands of the Dockerfile and the systemd unit; needs systemd-analyze, strace and shellcheck
	shellcheck -x deploy/dist.sh deploy/checks/*.sh
	deploy/checks/container.sh
	deploy/checks/unit.sh

.PHONY: api

api: ## Record additions to the exported Go API, which then have to stay
	go test ./internal/apirecord -update

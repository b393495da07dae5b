.PHONY: api

api: ## Record additions to the exported Go API, flags, routes and metrics, which then have to stay
	go test ./internal/apirecord ./cmd/tickrelay ./relay/admin -run 'OnlyGrows$$' -update

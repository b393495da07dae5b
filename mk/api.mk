.PHONY: api

api: ## Record additions to the exported Go API, flags, routes and metrics, which then have to stay
	go test ./test/api ./cmd/tickrelay ./relay/admin -run 'OnlyGrows$$' -update

package admin

import (
	"maps"
	"slices"

	"github.com/tickrelay/tickrelay/relay"
)

// Routes returns the pattern of everything that the handler serves.
func Routes(server *relay.Server) []string {
	a := &api{server: server}
	patterns := slices.Collect(maps.Keys(a.handlers(embedded)))
	for path, methods := range a.v1() {
		for method := range methods {
			patterns = append(patterns, method+" "+path)
		}
	}
	return patterns
}

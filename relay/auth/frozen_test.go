package auth_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tickrelay/tickrelay/relay"
	"github.com/tickrelay/tickrelay/relay/auth"
)

// The files are as version 0.1 made them, and are never edited. The tokens expire after the year 2200.
func TestKeyFilesAndTokensOfVersion01StillWork(t *testing.T) {
	for _, files := range []struct{ signs, verifies, token string }{
		{"v1-eddsa", "v1-eddsa.pub", "v1-eddsa.jwt"},
		{"v1-hs256", "v1-hs256", "v1-hs256.jwt"},
	} {
		hook := must(auth.Hook("game", must(auth.LoadKey("testdata/"+files.verifies))))
		frozen := strings.TrimSpace(string(must(os.ReadFile("testdata/" + files.token))))
		rooms := []string{"lobby", "match-*"}
		for _, token := range []string{frozen, tokenFor(must(auth.LoadKey("testdata/"+files.signs)), rooms)} {
			request := relay.ConnectRequest{Token: token}
			if err := hook(t.Context(), &request); err != nil || request.User != "ann" || !slices.Equal(request.Rooms, rooms) {
				t.Errorf("%s: got %v, as %q in %v", files.verifies, err, request.User, request.Rooms)
			}
		}
	}
}

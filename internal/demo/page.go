// Package demo holds the arena's web page, which `make arena-page` builds from examples/arena/web.
package demo

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed page
var embedded embed.FS

// Page returns a handler that serves the page's files.
func Page() http.Handler {
	page, _ := fs.Sub(embedded, "page") // the name is valid
	files := http.FileServerFS(page)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The player may type the address of any relay.
		w.Header().Set("Content-Security-Policy", "default-src 'self'; connect-src ws: wss:; img-src data:; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		files.ServeHTTP(w, r)
	})
}

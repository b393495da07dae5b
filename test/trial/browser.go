//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/coder/websocket"
)

// browserPatience is long because a first start of Chromium on a busy machine is.
const browserPatience = 90 * time.Second

// openPage has headless Chromium load the member's page from site. The page takes its orders, and
// reports, over the connection that this returns.
func (g *game) openPage(ctx context.Context, site net.Listener, relayURL string) (net.Conn, error) {
	pages := make(chan net.Conn, 1)
	routes := http.NewServeMux()
	routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `<!doctype html><title>trial</title><script type="module" src="member.js"></script>`)
	})
	routes.HandleFunc("GET /member.js", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, g.paths.script) })
	routes.HandleFunc("GET /orders", func(w http.ResponseWriter, r *http.Request) {
		if conn, err := websocket.Accept(w, r, nil); err == nil {
			select {
			case pages <- websocket.NetConn(ctx, conn, websocket.MessageText):
			default:
				_ = conn.CloseNow() // there is only one page
			}
		}
	})
	web := &http.Server{Handler: routes, ReadHeaderTimeout: patience}
	go func() { _ = web.Serve(site) }() // if it fails, no page comes
	g.atEnd(func() { web.Close() })

	profile, err := os.MkdirTemp("", "trial")
	if err != nil {
		return nil, err
	}
	g.atEnd(func() { os.RemoveAll(profile) })
	log, err := os.Create(filepath.Join(profile, "log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(g.paths.chromium, "--headless", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run",
		"--no-sandbox", // it does not start as root or in most containers otherwise, and loads only this page
		"--user-data-dir="+profile, "--disable-breakpad", "--disable-background-timer-throttling", "--disable-renderer-backgrounding",
		// Nothing leaves the machine.
		"--disable-background-networking", "--disable-component-update", "--disable-features=MediaRouter", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"http://"+site.Addr().String()+"/#"+relayURL)
	cmd.Stderr, cmd.Env = log, append(os.Environ(), "TMPDIR="+profile, "XDG_CONFIG_HOME="+profile, "XDG_CACHE_HOME="+profile)
	chromium, err := g.start(cmd)
	if err != nil {
		return nil, err
	}
	select {
	case page := <-pages:
		return page, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-chromium.exited:
	case <-time.After(browserPatience):
	}
	said, err := os.ReadFile(log.Name())
	return nil, errors.Join(fmt.Errorf("the page did not load; Chromium said:\n%s", said), err)
}

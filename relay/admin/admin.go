// Package admin is a relay's HTTP side: health checks, Prometheus metrics, a JSON API and a live dashboard.
// docs/operations.md describes the routes.
package admin

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"embed"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
	"github.com/tickrelay/tickrelay/relay/internal/seam"
	"github.com/tickrelay/tickrelay/relay/webhook"
)

//go:embed dashboard
var embedded embed.FS

// Config says who may use the handler. Exactly one of Token and NoToken must be set.
type Config struct {
	// Token must come as "Authorization: Bearer TOKEN" with each request under /v1/ and /debug/pprof/.
	Token string
	// NoToken leaves those routes open, for a program that guards them itself.
	NoToken bool

	DrainTimeout time.Duration // of a drain request that names none; 30 s
	Version      string        // of the program, for the dashboard and the metrics

	// DroppedLogLines is where the program counts the lines that its log drops, for the metrics. It may be nil.
	DroppedLogLines *atomic.Uint64
	// Webhooks is the relay's sender, for the metrics. It may be nil.
	Webhooks *webhook.Sender
}

type api struct {
	server *relay.Server
	config Config
	began  time.Time
}

// New returns the handler. To mount it under a path, wrap it in [http.StripPrefix] and leave it the last slash.
func New(server *relay.Server, config Config) (http.Handler, error) {
	if (config.Token != "") == config.NoToken {
		return nil, errors.New("admin: set either Config.Token or, to leave the API open, Config.NoToken")
	}
	if strings.ContainsFunc(config.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("admin: a token is printable ASCII without spaces, so that it fits an HTTP header")
	}
	config.DrainTimeout = cmp.Or(config.DrainTimeout, 30*time.Second)
	config.Version = strings.ToValidUTF8(cmp.Or(config.Version, "unknown"), "?")
	a := &api{server: server, config: config, began: time.Now()}
	pages, err := fs.Sub(embedded, "dashboard")
	if err != nil {
		return nil, err
	}

	mux := http.NewServeMux()
	for pattern, handler := range a.handlers(pages) {
		mux.Handle(pattern, handler)
	}
	return withSafeHeaders(mux), nil
}

func (a *api) handlers(pages fs.FS) map[string]http.Handler {
	return map[string]http.Handler{
		"GET /{$}":           http.FileServerFS(pages),
		"GET /assets/{file}": http.StripPrefix("/assets", http.FileServerFS(pages)),
		"GET /healthz":       http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }),
		"GET /readyz":        http.HandlerFunc(a.ready),
		"GET /metrics":       metricsHandler(a.server, a.config),
		"/debug/pprof/":      a.guard(profileHandler()),
		"/v1/":               a.guard(a.v1()),
	}
}

func (a *api) v1() routes {
	return routes{
		"/v1/status":          {http.MethodGet: a.status},
		"/v1/rooms":           {http.MethodGet: a.listRooms, http.MethodPost: a.createRoom},
		"/v1/room":            {http.MethodGet: a.inRoom(showRoom), http.MethodDelete: a.inRoom(closeRoom)},
		"/v1/room/members":    {http.MethodGet: a.inRoom(a.listMembers)},
		"/v1/room/state":      {http.MethodGet: a.inRoom(a.showState)},
		"/v1/room/recording":  {http.MethodGet: a.inRoom(a.record)},
		"/v1/room/properties": {http.MethodPost: a.inRoom(setProperties)},
		"/v1/room/kick":       {http.MethodPost: a.inRoom(kick)},
		"/v1/room/bans":       {http.MethodGet: a.inRoom(a.listBans)},
		"/v1/room/unban":      {http.MethodPost: a.inRoom(a.unban)},
		"/v1/room/announce":   {http.MethodPost: a.inRoom(announceInRoom)},
		"/v1/room/move":       {http.MethodPost: a.inRoom(a.move)},
		"/v1/announce":        {http.MethodPost: a.announce},
		"/v1/drain":           {http.MethodPost: a.drain},
	}
}

func withSafeHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// With trusted types required, the browser refuses to parse any string as markup.
		w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

func (a *api) guard(next http.Handler) http.Handler {
	if a.config.NoToken {
		// The program's own guard may be a cookie, which a browser also sends for other sites.
		return http.NewCrossOriginProtection().Handler(next)
	}
	want := sha256.Sum256([]byte(a.config.Token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(strings.TrimSpace(token)))
		if subtle.ConstantTimeCompare(got[:], want[:]) != 1 || !strings.EqualFold(scheme, "Bearer") {
			w.Header().Set("WWW-Authenticate", `Bearer realm="tickrelay"`)
			writeError(w, codec.Unauthorized.With("the admin token is missing or wrong"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (a *api) ready(w http.ResponseWriter, _ *http.Request) {
	switch isCutOff := seam.Of(a.server).IsCutOff.Load(); {
	case a.server.Draining():
		http.Error(w, "draining", http.StatusServiceUnavailable)
	case isCutOff != nil && (*isCutOff)():
		http.Error(w, "cut off: the cluster's directory is unreachable", http.StatusServiceUnavailable)
	case seam.Of(a.server).Overload.Active():
		http.Error(w, "overloaded: the workers keep missing their ticks", http.StatusServiceUnavailable)
	default:
		_, _ = io.WriteString(w, "ready\n")
	}
}

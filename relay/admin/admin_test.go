package admin_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
	"github.com/tickrelay/tickrelay/relay/admin"
)

const token = "sesame"

type fixture struct {
	*testing.T
	ctx     context.Context
	server  *relay.Server
	handler http.Handler
}

func start(t *testing.T) *fixture { return startWith(t, relay.Config{}) }

func startWith(t *testing.T, config relay.Config) *fixture {
	config.Address = "127.0.0.1:0"
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	f := &fixture{T: t, ctx: ctx}
	var err error
	f.server, err = relay.Listen(config)
	f.must(err)
	go func() { _ = f.server.Serve(ctx) }()
	t.Cleanup(func() { cancel(); f.server.Close() })
	f.handler, err = admin.New(f.server, admin.Config{Token: token})
	f.must(err)
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) request(method, target, body string, headers ...string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(method, target, strings.NewReader(body)), httptest.NewRecorder()
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	f.handler.ServeHTTP(response, request)
	return response
}

func (f *fixture) call(status int, method, target, body string) []byte {
	f.Helper()
	response := f.request(method, target, body, "Authorization", "Bearer "+token)
	if response.Code != status {
		f.Fatalf("%s %s: %d %s, want %d", method, target, response.Code, response.Body, status)
	}
	return response.Body.Bytes()
}

func (f *fixture) join(room string, config client.Config) *client.Client {
	f.Helper()
	config.ConnectTimeout = time.Minute
	c, err := client.Dial(f.ctx, f.server.URL(), config)
	f.must(err)
	f.Cleanup(func() { _ = c.Close() })
	f.must(c.Join(client.JoinRequest{Room: room}).Wait(f.ctx))
	return c
}

func (f *fixture) expect(c *client.Client, kind client.EventType, reason codec.Reason, detail string) {
	f.Helper()
	for {
		event, err := c.Next(f.ctx)
		f.must(err)
		if event.Type == kind {
			if event.Reason != reason || detail != "" && event.Detail != detail {
				f.Fatalf("got %+v, want %s %q", event, reason, detail)
			}
			return
		}
	}
}

func (f *fixture) until(what string, done func() bool) {
	f.Helper()
	for !done() {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-f.ctx.Done():
			f.Fatal("never saw ", what)
		}
	}
}

func TestNewNeedsATokenOrAnOptOut(t *testing.T) {
	f := start(t)
	for _, options := range []admin.Config{{}, {Token: "a", NoToken: true}, {Token: "two words"}} {
		if _, err := admin.New(f.server, options); err == nil {
			t.Errorf("%+v was accepted", options)
		}
	}
}

func TestTheTokenGuardsTheAPIAndProfiles(t *testing.T) {
	f := start(t)
	for _, route := range []string{
		"GET /v1/status", "GET /v1/rooms", "POST /v1/rooms", "GET /v1/room", "DELETE /v1/room", "GET /v1/room/members", "POST /v1/room/kick",
		"GET /v1/room/state", "GET /v1/room/recording", "POST /v1/room/properties", "GET /v1/room/bans", "POST /v1/room/unban",
		"POST /v1/room/announce", "POST /v1/room/move", "POST /v1/announce", "POST /v1/drain", "GET /v1/unknown", "GET /debug/pprof/", "GET /debug/pprof/heap",
	} {
		method, path, _ := strings.Cut(route, " ")
		for _, header := range []string{"", "Bearer", "Bearer sesam", "Bearer sesame2", "Basic " + token, token} {
			if got := f.request(method, path, "", "Authorization", header).Code; got != http.StatusUnauthorized {
				t.Errorf("%s with %q: %d", route, header, got)
			}
		}
	}
	for _, path := range []string{"/", "/assets/main.js", "/healthz", "/readyz", "/metrics"} {
		if got := f.request("GET", path, "").Code; got != http.StatusOK {
			t.Errorf("%s without a token: %d", path, got)
		}
	}
	for _, profile := range []string{"heap", "profile?seconds=1"} {
		if body := f.call(200, "GET", "/debug/pprof/"+profile, ""); !strings.HasPrefix(string(body), "\x1f\x8b") {
			t.Errorf("%s is not a gzipped profile", profile)
		}
	}
	if _, pattern := http.DefaultServeMux.Handler(httptest.NewRequest("GET", "/debug/pprof/", nil)); pattern != "" {
		t.Error("profiles are published on the default ServeMux")
	}
}

func TestMountedWithoutAToken(t *testing.T) {
	f := start(t)
	open, err := admin.New(f.server, admin.Config{NoToken: true})
	f.must(err)
	f.handler = http.StripPrefix("/ops", open)
	if got := f.request("POST", "/ops/v1/rooms", "").Code; got != http.StatusCreated {
		t.Errorf("create: %d", got)
	}
	if got := f.request("POST", "/ops/v1/drain", "", "Origin", "https://elsewhere.example").Code; got != http.StatusForbidden || f.server.Draining() {
		t.Errorf("a drain from another site: %d", got)
	}
}

func TestRoomsWithAnyNameArePagedAndClosed(t *testing.T) {
	f := start(t)
	var want []string
	for _, game := range []string{"", "a/b"} {
		for _, name := range []string{"..", "/", "a b&c=d+%2F#?", "a//b", "z\n\x00", "部屋"} {
			body, _ := json.Marshal(map[string]any{"game": game, "name": name, "capacity": 4})
			f.call(201, "POST", "/v1/rooms", string(body))
			want = append(want, game+"|"+name)
		}
	}
	var got []string
	for cursor, pages := "", 0; pages == 0 || cursor != ""; pages++ {
		var page struct {
			Rooms []struct{ Game, Name string }
			Total int
			Next  string
		}
		f.must(json.Unmarshal(f.call(200, "GET", "/v1/rooms?limit=5&cursor="+cursor, ""), &page))
		if page.Total != len(want)-len(got) || len(page.Rooms) != min(5, page.Total) {
			t.Fatalf("page %d: %+v", pages, page)
		}
		// Closing what was listed must not make the next page skip a room.
		for _, room := range page.Rooms {
			got = append(got, room.Game+"|"+room.Name)
			f.call(200, "DELETE", "/v1/room?"+url.Values{"game": {room.Game}, "name": {room.Name}}.Encode(), "")
		}
		cursor = page.Next
	}
	if !slices.Equal(got, want) || len(f.server.Rooms()) != 0 {
		t.Errorf("listed %q, want %q; %d are left", got, want, len(f.server.Rooms()))
	}
}

func TestBadRequestsAreRefusedByName(t *testing.T) {
	f := start(t)
	f.call(201, "POST", "/v1/rooms", `{"name":"a"}`)
	for _, c := range []struct {
		route, body string
		status      int
		reason      string
	}{
		{"POST /v1/rooms", `{"name":"a"}`, 409, "room_exists"},
		{"POST /v1/rooms", `{"nmae":"b"}`, 400, "bad_request"},
		{"POST /v1/rooms", `{"name":"b"} {}`, 400, "bad_request"},
		{"POST /v1/rooms", `{"name":"b"`, 400, "bad_request"},
		{"POST /v1/rooms", `{"tick_rate":241}`, 400, "bad_request"},
		{"POST /v1/rooms", `{"name":"` + strings.Repeat("n", 1000) + `"}`, 400, "name_too_long"},
		{"POST /v1/rooms", `{"name":"` + strings.Repeat("n", 1<<20) + `"}`, 413, "message_too_large"},
		{"PUT /v1/rooms", "", 405, "wrong_method"},
		{"GET /v1/roms", "", 404, "no_such_route"},
		{"GET /v1/rooms?limit=0", "", 400, "bad_request"},
		{"GET /v1/rooms?cursor=!", "", 400, "bad_request"},
		{"GET /v1/rooms?offset=-1", "", 400, "bad_request"},
		{"GET /v1/rooms?sort=size", "", 400, "bad_request"},
		{"GET /v1/rooms?lagging=some", "", 400, "bad_request"},
		{"GET /v1/rooms?sort=lag&cursor=WyIiLCJhIl0", "", 400, "bad_request"},
		{"DELETE /v1/room", "", 400, "bad_request"},
		{"DELETE /v1/room?name=a&game=%zz", "", 400, "bad_request"},
		{"DELETE /v1/room?name=a&game=other", "", 404, "room_not_found"},
		{"DELETE /v1/room?name=a&instance=earlier", "", 404, "room_not_found"},
		{"POST /v1/room/kick?name=a", `{"member":7}`, 404, "member_not_found"},
		{"POST /v1/announce", `{}`, 400, "bad_request"},
		{"POST /v1/drain", `{"timeout_ms":-1}`, 400, "bad_request"},
	} {
		method, target, _ := strings.Cut(c.route, " ")
		var refusal struct{ Error, Detail string }
		f.must(json.Unmarshal(f.call(c.status, method, target, c.body), &refusal))
		if refusal.Error != c.reason || refusal.Detail == "" {
			t.Errorf("%s: %+v, want %s", c.route, refusal, c.reason)
		}
	}
	if len(f.server.Rooms()) != 1 || f.server.Draining() {
		t.Error("a refused request changed something")
	}
}

func TestTheMemberWhoLagsComesFirst(t *testing.T) {
	f := start(t)
	sender := f.join("a", client.Config{Name: "sender"})
	f.join("a", client.Config{Name: "never reads"})
	f.until("the stalled member first, and the other well", func() bool {
		sender.Poll(nil)
		f.must(sender.TrySend(codec.Message{Mode: codec.Unreliable, Data: make([]byte, 500)}))
		var answer struct {
			Room    struct{ Lagging int }
			Members []struct {
				Name, Status string
				Drops        float64 `json:"drops_per_s"`
			}
		}
		f.must(json.Unmarshal(f.call(200, "GET", "/v1/room/members?name=a", ""), &answer))
		m := answer.Members
		return len(m) == 2 && m[0].Name == "never reads" && m[0].Status == "dropping" && m[0].Drops > 0 && m[1].Status == "ok" && answer.Room.Lagging == 1
	})
}

func TestAnnounceKickAndClose(t *testing.T) {
	f := start(t)
	a, b, other := f.join("a", client.Config{}), f.join("a", client.Config{Name: "Bea"}), f.join("other", client.Config{})
	f.until("a room by its member's name", func() bool {
		return strings.Contains(string(f.call(200, "GET", "/v1/rooms?search=bea", "")), `"total":1`)
	})
	f.call(200, "POST", "/v1/room/announce?name=a", `{"text":"here"}`)
	f.call(200, "POST", "/v1/announce", `{"text":"everywhere"}`)
	f.expect(a, client.Notice, codec.Announcement, "here")
	f.expect(other, client.Notice, codec.Announcement, "everywhere")
	f.call(200, "POST", "/v1/room/kick?name=a", `{"member":2,"detail":"why","ban":true}`)
	f.expect(b, client.Left, codec.Banned, "why")
	f.call(200, "DELETE", "/v1/room?name=a", "")
	f.expect(a, client.Left, codec.RoomClosed, "")
}

func TestDrain(t *testing.T) {
	f := start(t)
	member := f.join("a", client.Config{})
	f.call(202, "POST", "/v1/drain", `{"timeout_ms":3600000}`)
	f.call(503, "GET", "/readyz", "")
	f.call(200, "GET", "/healthz", "")
	f.call(503, "POST", "/v1/rooms", "")
	f.expect(member, client.Notice, codec.Draining, "")
	f.call(202, "POST", "/v1/drain", `{"timeout_ms":0}`)
	f.until("the member closed", func() bool { member.Poll(nil); return member.Err() != nil })
	if got := member.Err().(*codec.Error).Reason; got != codec.Shutdown { //nolint:errorlint // the client promises the type
		t.Errorf("closed with %s", got)
	}
}

func TestTheTimeLeftIsThatOfADrainFromElsewhere(t *testing.T) {
	f := start(t)
	f.join("a", client.Config{})
	var status struct {
		Left *int64 `json:"drain_left_ms"`
	}
	if f.must(json.Unmarshal(f.call(200, "GET", "/v1/status", ""), &status)); status.Left != nil {
		t.Fatalf("%d ms are left before any drain", *status.Left)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
	defer cancel()
	go f.server.Drain(ctx)
	f.until("the drain", f.server.Draining)
	var answer struct {
		Left int64 `json:"timeout_ms"`
	}
	f.must(json.Unmarshal(f.call(202, "POST", "/v1/drain", `{"timeout_ms":7200000}`), &answer))
	f.must(json.Unmarshal(f.call(200, "GET", "/v1/status", ""), &status))
	for _, left := range []int64{answer.Left, *status.Left} {
		if got := time.Duration(left) * time.Millisecond; got > time.Hour || got < 50*time.Minute {
			t.Errorf("%v are left of an hour", got)
		}
	}
}

func TestMetricsCountWhatHappened(t *testing.T) {
	f := start(t)
	sender := f.join("secret-room", client.Config{Name: "secret-name"})
	f.join("secret-room", client.Config{})
	f.join("secret-room", client.Config{})
	for range 5 {
		f.must(sender.Send(f.ctx, codec.Message{Mode: codec.Ordered, Data: []byte("x")}))
	}
	f.must(sender.Leave().Wait(f.ctx))
	f.must(sender.Close())
	var page string
	for _, line := range []string{
		"sessions 2", "rooms 1", "received_messages_total 5", "deliveries_total 10", `closes_total{reason="left"} 1`,
		`closes_total{reason="too_slow"} 0`, `drops_total{cause="kernel"} 0`, "draining 0",
	} {
		f.until(line, func() bool {
			page = string(f.call(200, "GET", "/metrics", ""))
			return strings.Contains(page, "\ntickrelay_"+line+"\n")
		})
	}
	if strings.Contains(page, "secret-") || strings.Contains(page, "tickrelay_tick_duration_seconds_count 0\n") {
		t.Errorf("a name is a label, or no tick was timed:\n%s", page)
	}
}

func TestTheManualListsEveryDropCauseAndMetric(t *testing.T) {
	f := start(t)
	manual, err := os.ReadFile("../../docs/operations.md")
	f.must(err)
	names := slices.Collect(maps.Keys(f.server.Stats().Drops))
	for line := range strings.Lines(string(f.call(200, "GET", "/metrics", ""))) {
		if strings.HasPrefix(line, "# TYPE tickrelay_") {
			names = append(names, strings.Fields(line)[2])
		}
	}
	for _, name := range names {
		if !strings.Contains(string(manual), fmt.Sprintf("`%s`", name)) {
			t.Errorf("docs/operations.md lacks %s", name)
		}
	}
}

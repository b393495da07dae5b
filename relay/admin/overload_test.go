package admin_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/relay"
	"github.com/tickrelay/tickrelay/relay/admin"
	"github.com/tickrelay/tickrelay/relay/internal/sched"
	"github.com/tickrelay/tickrelay/relay/internal/seam"
)

func TestAnOverloadedRelayIsNotReadyAndSaysWhy(t *testing.T) {
	f := &fixture{T: t}
	var err error
	f.server, err = relay.Listen(relay.Config{Address: "127.0.0.1:0"}) // it does not serve, so only the test samples
	f.must(err)
	defer f.server.Close()
	f.handler, err = admin.New(f.server, admin.Config{Token: token})
	f.must(err)
	f.call(http.StatusOK, "GET", "/readyz", "")

	stuck := sched.NewWorker(nil, nil)
	var task sched.Task
	task.Init(stuck, nil)
	task.WakeBy(time.Millisecond)
	for second := range 10 {
		seam.Of(f.server).Overload.Sample(time.Duration(second)*time.Second, []*sched.Worker{stuck})
	}

	for _, want := range []struct {
		status     int
		path, text string
	}{
		{http.StatusServiceUnavailable, "/readyz", "overloaded: "},
		{http.StatusOK, "/healthz", ""},
		{http.StatusOK, "/metrics", "\ntickrelay_overloaded 1\n"},
		{http.StatusOK, "/metrics", "\ntickrelay_late_workers 1\n"},
		{http.StatusOK, "/v1/status", `"overloaded":true`},
	} {
		if body := string(f.call(want.status, "GET", want.path, "")); !strings.Contains(body, want.text) {
			t.Errorf("%s lacks %q:\n%s", want.path, want.text, body)
		}
	}
}

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
)

func TestServeSavesItsRoomsOnSIGTERMForTheNextStart(t *testing.T) {
	roomsFile := filepath.Join(t.TempDir(), "rooms")
	r := startServe(t, "--rooms-file", roomsFile, "--drain-timeout", "1h")
	a, b := r.join("game", "a"), r.join("game", "b")
	r.terminate()
	r.wantExit(t, 0)
	r.must(a.Send(r.ctx, codec.Message{Mode: codec.Ordered, Data: []byte("sent in the pause")}))

	_, address, _ := strings.Cut(r.address, "@")
	next := startServe(t, "--rooms-file", roomsFile, "--listen", address)
	if next.key != r.key {
		t.Error("the relay has another key")
	}
	if message := r.next(b, client.Message); string(message.Data) != "sent in the pause" || b.Stats().CarriedOn != 1 {
		t.Errorf("got %q, with %+v", message.Data, b.Stats())
	}
}

func TestServeDrainsIfItCannotSaveItsRooms(t *testing.T) {
	roomsFile := filepath.Join(t.TempDir(), "rooms")
	r := startServe(t, "--rooms-file", roomsFile, "--drain-timeout", "1h")
	c := r.join("game", "a")
	r.must(os.MkdirAll(filepath.Join(roomsFile+".tmp", "in the way"), 0o700))
	r.terminate()
	if notice := r.next(c, client.Notice); notice.Reason != codec.Draining || notice.Deadline == 0 {
		t.Errorf("the notice is %+v", notice)
	}
	r.must(c.Close())
	r.wantExit(t, 0)
	if !strings.Contains(r.log.String(), "the rooms were not saved") {
		t.Errorf("the log lacks the cause:\n%s", &r.log)
	}
}

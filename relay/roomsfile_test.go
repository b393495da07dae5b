package relay

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/player"
	"github.com/tickrelay/tickrelay/internal/session"
)

func (w *world) roomsFile() []byte {
	w.t.Helper()
	contents, err := os.ReadFile(w.config.RoomsFile)
	if err != nil {
		w.t.Fatal(err)
	}
	return contents
}

func (w *world) putRoomsFile(contents []byte) {
	w.t.Helper()
	if err := os.WriteFile(w.config.RoomsFile, contents, 0o600); err != nil {
		w.t.Fatal(err)
	}
}

func TestAFileThatCannotBeUsedIsKeptAsideWithTheCause(t *testing.T) {
	const versionAt = len("tickrelay-rooms\n")
	for cause, spoil := range map[string]func(w *world, file []byte) []byte{
		"cut short":     func(_ *world, file []byte) []byte { return file[:len(file)-9] },
		"corrupt":       func(_ *world, file []byte) []byte { file[len(file)/2]++; return file },
		"newer version": func(_ *world, file []byte) []byte { file[versionAt]++; return file },
		"expired":       func(w *world, file []byte) []byte { w.pause(w.config.SeatTimeout + time.Second); return file },
	} {
		var logged strings.Builder
		w := newWorld(t, 1, withRoomsFile(t, Config{Logger: new(zerolog.New(&logged))}))
		c := w.members("r", 1, goodLink)[0]
		w.saveRooms()
		spoilt := spoil(w, w.roomsFile())
		w.putRoomsFile(spoilt)
		w.restart()
		w.run(2 * time.Second)

		c.wantLast(player.Closed, codec.Shutdown)
		wantSame(t, cause+": rooms", len(w.server.Rooms()), 0)
		wantSame(t, cause+" is logged", strings.Contains(logged.String(), cause), true)
		kept, _ := os.ReadFile(w.config.RoomsFile + ".unused.1")
		wantSame(t, cause+": the file is kept", bytes.Equal(kept, spoilt), true)
		w.members("r", 1, goodLink)
	}
}

func TestAFileIsUsedOnce(t *testing.T) {
	w := newWorld(t, 1, withRoomsFile(t, Config{}))
	c := w.members("r", 1, goodLink)[0]
	w.upgrade()
	_, err := os.Stat(w.config.RoomsFile)
	wantSame(t, "the file is gone", errors.Is(err, fs.ErrNotExist), true)
	w.run(time.Second)
	w.restart()
	w.run(3 * time.Second)
	wantSame(t, "rooms after a crash", len(w.server.Rooms()), 0)
	c.wantLast(player.Closed, codec.Reset)
}

func TestRoomsGoOnWhenTheFileCannotBeWritten(t *testing.T) {
	w := newWorld(t, 1, withRoomsFile(t, Config{}))
	m := w.members("r", 2, goodLink)
	forgetEvents(m...)
	wantNoError(t, os.MkdirAll(w.config.RoomsFile+".tmp/in the way", 0o700))
	m[0].says("during")
	if w.trySave() == nil {
		t.Fatal("the rooms were saved")
	}
	m[0].says("after")
	w.run(time.Second)
	m[1].wantTexts("during", "after")
	m[1].wantOnlyData()
	_, err := os.Stat(w.config.RoomsFile)
	wantSame(t, "there is no file", errors.Is(err, fs.ErrNotExist), true)
}

func TestAProgramGetsItsOwnRoomBack(t *testing.T) {
	w := newWorld(t, 1, withRoomsFile(t, Config{}))
	first, err := w.server.CreateRoom(RoomSpec{Name: "lobby"})
	wantNoError(t, err)
	wantNoError(t, first.WriteState(codec.StateID{Key: 1}, []byte("motto"), nil))
	w.upgrade()
	second, err := w.server.CreateRoom(RoomSpec{Name: "lobby"})
	wantNoError(t, err)
	wantSame(t, "the code", second.Info().Code, first.Info().Code)
	_, err = w.server.CreateRoom(RoomSpec{Name: "lobby"})
	wantReason(t, err, codec.RoomExists)
	w.run(time.Minute)
	wantSame(t, "its entry", w.members("lobby", 1, goodLink)[0].view()[codec.StateID{Key: 1}], "motto")
}

func TestAFileThatIsRestoredTwiceRepeatsNoMessage(t *testing.T) {
	w := newWorld(t, 1, withRoomsFile(t, Config{}))
	m := w.members("r", 2, goodLink)
	m[0].says("once")
	w.run(12 * time.Millisecond) // the relay has it, and knows of no delivery
	w.saveRooms()
	backup := w.roomsFile()
	w.restart()
	w.run(2 * time.Second)
	w.putRoomsFile(backup)
	w.restart()
	w.run(3 * time.Second)
	m[1].wantTexts("once")
	m[1].wantLast(player.Closed, codec.Reset)
}

// sealings finds the key and the nonce of each packet in a world.
type sealings struct {
	t       *testing.T
	keys    [][32]byte
	packets map[sealing][]byte
}

type sealing struct {
	key   [32]byte
	nonce uint64
}

// learn reads a client's present keys, which nothing but a test may.
func (s *sealings) learn(c *virtualClient) {
	keys := reflect.ValueOf(c.Player).Elem().FieldByName("keys")
	for _, direction := range []string{"Send", "Receive"} {
		if key := [32]byte(keys.FieldByName(direction).Bytes()); !slices.Contains(s.keys, key) {
			s.keys = append(s.keys, key)
		}
	}
}

func (s *sealings) tap(c *virtualClient, up bool, datagram []byte) bool {
	s.learn(c)
	for _, key := range slices.Backward(s.keys) {
		var opener session.Opener
		opener.Init(&session.Keys{Receive: key}, up)
		if packet, verdict := opener.Open(bytes.Clone(datagram)); verdict == session.Authentic {
			pair := sealing{key, packet.Number}
			if earlier, used := s.packets[pair]; used && !bytes.Equal(earlier, datagram) {
				s.t.Fatalf("one key and the nonce %d have sealed two packets", packet.Number)
			}
			s.packets[pair] = bytes.Clone(datagram)
			break
		}
	}
	return true
}

// Each file is restored twice: once by a relay that hears nothing from the second client, and then from a copy.
func TestNoKeyAndNonceSealTwoPacketsThroughAHundredRestarts(t *testing.T) {
	const restarts = 100
	w := newWorld(t, 1, withRoomsFile(t, Config{Key: &Key{[32]byte{1}}}))
	seen := &sealings{t: t, packets: map[sealing][]byte{}}
	w.tap = seen.tap
	pin := w.server.responder.PublicKey()
	config := player.Config{Pin: &pin, Connect: codec.Control{Name: "same", Token: "the same token each time"}}
	steady := w.connect(goodLink, config).enters(joinNamed("r"))
	for round := range restarts / 2 {
		early := w.connect(goodLink, config).enters(joinNamed("r"))
		w.saveRooms()
		backup := w.roomsFile()
		steady.setLink(severedLink)
		w.restart()
		early.says("to the first")
		w.await("the first restore", 5*time.Second, func() bool { return early.Stats(w.now).CarriedOn == 1 })
		w.run(200 * time.Millisecond)

		w.putRoomsFile(backup)
		w.restart()
		steady.setLink(goodLink)
		steady.says(fmt.Sprint("to the second ", round))
		w.await("the second restore", 5*time.Second, func() bool { return early.Err() != nil && steady.Stats(w.now).CarriedOn == uint64(round+1) })
		w.run(200 * time.Millisecond)
	}
	w.saveRooms()
	file := w.roomsFile()
	for _, key := range seen.keys[1:] { // the first is that of a client before its handshake
		wantSame(t, "the file holds a session's key", bytes.Contains(file, key[:]), false)
	}
	if len(seen.keys) < 3*restarts || len(seen.packets) < 10*restarts {
		t.Errorf("saw only %d keys and %d packets", len(seen.keys), len(seen.packets))
	}
}

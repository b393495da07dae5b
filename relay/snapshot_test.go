package relay

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/player"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/internal/snapshot"
	"github.com/tickrelay/tickrelay/relay/internal/roomsfile"
)

// What the clients of the golden rooms file know; testdata/golden/README.md describes its room.
const (
	goldenFile        = "../testdata/golden/rooms-v1.bin"
	goldenUDPPass     = "FEJAGGC.e14769c20a27d962.XxDzh5YvVrIJbzRtSwclVmmF"
	goldenBrowserPass = "FEJAGGC.e14769c20a27d962.d9xaAeT08pNlhiFGlepW7D7L"
	goldenTicket      = "FEJAGGC-3FCz3UBnqm7u60OA6g52goc9"
)

func readGoldenFile(t testing.TB) []byte {
	file, err := os.ReadFile(goldenFile)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

// bareClient carries on with nothing but what docs/protocol.md says. It acknowledges nothing.
type bareClient struct {
	conn   session.Conn
	bodies [][]byte // of the reliable records that it was delivered
}

func (c *bareClient) Signal(session.Signal, []byte, bool) error { return nil }

func (c *bareClient) Record(r session.Record) error {
	if r.Reliable {
		c.bodies = append(c.bodies, bytes.Clone(r.Body))
	}
	return nil
}

// carryOnOverUDP is member 1. It repeats its last unit, which the relay has, and sends one more.
func (w *world) carryOnOverUDP() *bareClient {
	const sentUnits, deliveredUnits = 5, 11
	c, from := new(bareClient), elsewhere(1)
	initiator, _ := session.NewInitiator(w.entropy, session.FeatureCarryOn)
	var sealer forger
	var opener session.Opener
	w.tap = func(to *virtualClient, _ bool, datagram []byte) bool {
		if keys, _, ok := initiator.Welcome(datagram); ok {
			sealer = forger{key: keys.Send, header: binary.LittleEndian.AppendUint64(nil, keys.ID)}
			opener.Init(&keys, false)
			c.conn.Init(w.now, &keys, &session.Options{IsClient: true, Limits: codec.DefaultLimits(), MaxRate: 1 << 20})
			c.conn.Restore(w.now, nil, &snapshot.Units{Delivered: deliveredUnits})
			c.conn.Challenge(w.now, &session.Writer{Output: new(discardedOutput)}, [8]byte{}) // stands for the packet below
		} else if to == nil && sealer.header != nil {
			if packet, verdict := opener.Open(bytes.Clone(datagram)); verdict == session.Authentic {
				_ = c.conn.Receive(packet, w.now, c) // a fuzzed snapshot may hold what no client takes
			}
		}
		return true
	}
	w.inject(from, initiator.Hello())

	signal := "\x06\x82\xa4pass\xd9\x31" + goldenUDPPass + "\xa7attempt\x01"
	plaintext := append([]byte{0x06, byte(len(signal)), 0}, signal...)
	for unit, text := range []string{"delivered before", "sent in the pause"} {
		body := snapshot.NewMessage(&codec.Message{Mode: codec.Ordered, Data: []byte(text)}).Body
		plaintext = append(append(plaintext, 0x80|byte(codec.KindInOrder), byte(2+len(body)), 0, byte(sentUnits+unit), 0), body...)
	}
	w.inject(from, sealer.seal(session.FlagCarrying|session.FlagPrompt, plaintext))
	return c
}

type discardedOutput [session.MaxDatagram]byte

func (o *discardedOutput) Buffer() []byte { return o[:0] }
func (*discardedOutput) Send(int)         {}

// carryOnInABrowser is member 2.
func (w *world) carryOnInABrowser() *virtualBrowser {
	b := &virtualBrowser{
		world: w, last: map[codec.Op]codec.Control{}, pass: goldenBrowserPass, seq: 8, taken: 1, self: 2,
		roster: map[codec.MemberID]bool{1: true, 2: true, 4: true, 5: true}, entries: map[codec.StateID]heldValue{},
	}
	b.carryOn()
	return b
}

func TestTheGoldenRoomsFileIsRestoredWhole(t *testing.T) {
	var value string
	w := newWorld(t, 1, withRoomsFile(t, Config{Hooks: Hooks{OnRestore: func(_ *Room, saved []byte) error {
		value = string(saved)
		return nil
	}}}))
	w.run(4 * time.Second) // it was saved 4.5 s into its world
	w.putRoomsFile(readGoldenFile(t))
	w.restart()
	udp, browser := w.carryOnOverUDP(), w.carryOnInABrowser()
	w.run(time.Second)

	var heard []string
	for _, m := range browser.messages {
		heard = append(heard, fmt.Sprintf("%d %s %d", m.from, bytes.TrimRight(m.data, "\x00"), len(m.data)))
	}
	wantSame(t, "the browser's messages", strings.Join(heard, ", "), "5 under way 9, 5 in fragments 3000, 1 sent in the pause 17")
	wantSame(t, "the value that it lacked", browser.view()[codec.StateID{Origin: 5, Key: 1}], "5 lost on its way")
	for _, text := range []string{"under way", "in fragments", "carried_on"} {
		wantSame(t, "records over UDP with "+text, bytes.Count(slices.Concat(udp.bodies...), []byte(text)), 1)
	}
	wantSame(t, "the host", w.server.Room("", "r").logic().Host(), 1)
	wantSame(t, "the program's value", value, "score 7")

	w.guest().mustBeRefused(joinNamed("r"), codec.WrongPassword)
	w.guestAt("203.0.113.9:2").mustBeRefused(&codec.Control{Op: codec.OpJoin, Room: "r", Password: "word"}, codec.Banned)
	back := w.comesBack(goldenTicket)
	back.must(&codec.Control{Op: codec.OpSubscribe, Groups: []codec.Group{7}})
	w.run(time.Second)
	room, info := back.Room(), back.Room().Info
	wantSame(t, "the room", fmt.Sprint(info.Code, " ", info.Capacity, info.TickRate, info.Properties, room.Self, len(room.Members)), "FEJAGGC 6 20 map[map:dunes] 4 4")
	wantSame(t, "a member's property", room.Members[5].Properties["team"], "red")
	wantSame(t, "the entries", fmt.Sprint(back.view()), "map[{4 1}:kept {5 1}:lost on its way {5 2}:grouped]")
	wantSame(t, "the room's clock, in seconds", (w.now - back.roomTime()).Round(100*time.Millisecond), time.Second)
	wantSame(t, "events of a close", len(back.eventsOf(player.Closed)), 0)
}

func goldenSnapshot(t testing.TB) []byte {
	path := filepath.Join(t.TempDir(), "rooms")
	if err := os.WriteFile(path, readGoldenFile(t), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := roomsfile.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	contents, err := file.Read()
	if err != nil {
		t.Fatal(err)
	}
	return contents.Snapshots[0]
}

// restoreAndPlay has a relay take any bytes for a snapshot. Whatever it accepts must run, and leave nothing behind.
func restoreAndPlay(t *testing.T, encoded []byte) (accepted bool) {
	w := newWorld(t, 1, Config{MaxSessions: 16, Workers: 1})
	r, err := w.server.engine.Restore(encoded, time.Second, nil)
	if err != nil {
		return false
	}
	w.carryOnOverUDP()
	browser := w.carryOnInABrowser()
	browser.pipe = nil // it reads nothing
	w.guest().ask(joinSeat(goldenTicket))
	w.run(500 * time.Millisecond)
	if again := w.freeze(roomOf(r)); again != nil {
		r.Thaw()
		saved, err := snapshot.Parse(again)
		wantNoError(t, err)
		saved.Release()
	}
	r.Close("")
	w.server.closeSessions(0)
	w.run(10 * time.Second)
	browser.wire.Expel(w.now, &codec.Error{Reason: codec.Timeout}) // as package ws does when it has lingered
	wantSame(t, "rooms in the end", w.server.engine.OpenRooms(), 0)
	wantSame(t, "bytes in the end", w.server.buffered.Used(), 0)
	return true
}

func FuzzSnapshot(f *testing.F) {
	f.Add(goldenSnapshot(f))
	f.Fuzz(func(t *testing.T, encoded []byte) { restoreAndPlay(t, encoded) })
}

func TestASnapshotOfANewerVersionIsRefusedByName(t *testing.T) {
	newer := bytes.Replace(goldenSnapshot(t), []byte("\xa7version\x01"), []byte("\xa7version\x02"), 1)
	if _, err := snapshot.Parse(newer); err == nil || !strings.Contains(err.Error(), "has version 2") {
		t.Errorf("got %v", err)
	}
}

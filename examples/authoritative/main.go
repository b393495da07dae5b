// Command authoritative is a game server that embeds the relay. Players send input reliably, and the
// server moves them and sends the world as state 60 times a second. Chat and voice pass between players.
//
//	go run ./examples/authoritative
package main

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"unicode/utf8"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

const (
	inputChannel = iota // ordered, to the server: the direction, as two signed bytes
	eventChannel        // ordered, from the server
	chatChannel         // ordered
	voiceChannel        // unreliable

	finishLine = 60
)

type player struct{ x, y, dx, dy int32 }

// world needs no lock, since the hooks of one room never run at the same time.
type world map[codec.MemberID]*player

var worlds relay.Slot[world]

// position names a player's entry. Its origin is 0, so no member can write it.
func position(id codec.MemberID) codec.StateID { return codec.StateID{Key: uint32(id)} }

var game = relay.Hooks{
	OnRoomCreated: func(room *relay.Room) { worlds.Set(room, world{}) },
	OnJoined:      func(room *relay.Room, m relay.Member) { worlds.Get(room)[m.ID] = new(player) },
	OnLeft: func(room *relay.Room, m relay.Member, _ codec.Reason) {
		delete(worlds.Get(room), m.ID)
		_ = room.DeleteState(position(m.ID)) // fails when the room is closing
	},
	OnMessage: onMessage,
	OnTick:    onTick,
}

func onMessage(room *relay.Room, from relay.Member, m *codec.Message) (pass bool) {
	switch m.Channel {
	case inputChannel:
		if p := worlds.Get(room)[from.ID]; len(m.Data) == 2 {
			p.dx, p.dy = step(m.Data[0]), step(m.Data[1])
		}
	case chatChannel:
		return len(m.Data) <= 200 && utf8.Valid(m.Data)
	case voiceChannel:
		return !m.Mode.IsReliable()
	}
	return false
}

// step lets nobody move faster than one unit a tick, whatever their client says.
func step(input byte) int32 { return min(max(int32(int8(input)), -1), 1) }

func onTick(room *relay.Room, _ uint64) {
	for id, p := range worlds.Get(room) {
		if p.x, p.y = p.x+p.dx, p.y+p.dy; p.x == finishLine {
			*p = player{}
			report(room.Send(codec.Message{Channel: eventChannel, Mode: codec.Ordered, Data: fmt.Appendf(nil, "player %d scores", id)}))
		}
		value := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, uint32(p.x)), uint32(p.y))
		report(room.WriteState(position(id), value, nil)) // an unchanged value is not sent
	}
}

func report(err error) {
	if err != nil {
		log.Print(err)
	}
}

func listen(address string) (*relay.Server, error) {
	server, err := relay.Listen(relay.Config{Address: address, TickRate: 60, ServerRoomsOnly: true, Hooks: game})
	if err == nil {
		_, err = server.CreateRoom(relay.RoomSpec{Name: "race", Options: codec.RoomOptions{Capacity: 16}})
	}
	return server, err
}

func main() {
	address := flag.String("listen", ":7777", "UDP address to bind")
	flag.Parse()
	server, err := listen(*address)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(`join the room "race" at`, server.URL())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	report(server.Serve(ctx))
}

//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
)

// bot is a member on the Go client, behind a bad link.
type bot struct {
	client *client.Client
	report func(...event)
	orders chan string
	// reading is held to keep the bot from reading its events.
	reading sync.Mutex
	// network is the last byte of the loopback address from which new sockets send, and attached that
	// of the socket which last received something.
	network, attached atomic.Uint32
	sent              atomic.Int64
	// written is the count of the last position. With a reclaimed seat, it goes on from the one that the relay has kept.
	written atomic.Int64
	running sync.WaitGroup
}

// startBot joins the room, or with a ticket reclaims a seat there. The bot runs until ctx ends.
func startBot(ctx context.Context, address, ticket string, report func(...event)) (*bot, error) {
	b := &bot{report: report, orders: make(chan string, 2)}
	b.network.Store(1)
	var err error
	b.client, err = client.Connect(address, client.Config{
		Conditions: client.Conditions{Loss: linkLoss, Delay: linkDelay}, ConnectTimeout: patience, Dial: b.dial,
	})
	if err != nil {
		return nil, err
	}
	b.client.Join(client.JoinRequest{Room: roomName, Seat: ticket})
	b.running.Go(func() { b.read(ctx) })
	b.running.Go(func() { b.play(ctx) })
	return b, nil
}

// socket tells its bot where datagrams arrive.
type socket struct {
	*net.UDPConn
	network  uint32
	attached *atomic.Uint32
}

func (s *socket) Read(buffer []byte) (int, error) {
	n, err := s.UDPConn.Read(buffer)
	if err == nil {
		s.attached.Store(s.network)
	}
	return n, err
}

func (b *bot) dial(ctx context.Context, protocol, address string) (net.Conn, error) {
	network := b.network.Load()
	dialer := net.Dialer{LocalAddr: &net.UDPAddr{IP: net.IPv4(127, 0, 0, byte(network))}}
	conn, err := dialer.DialContext(ctx, protocol, address)
	if err != nil {
		return nil, err
	}
	udp := conn.(*net.UDPConn)
	_ = udp.SetReadBuffer(1 << 20) // as the client does for a socket that is not wrapped
	return &socket{udp, network, &b.attached}, nil
}

func (b *bot) read(ctx context.Context) {
	var events []client.Event
	var batch []event
	for open := true; open; {
		first, err := b.client.Next(ctx)
		if ctx.Err() != nil {
			return
		} else if err != nil {
			first = client.Event{Type: client.Closed, Reason: reasonOf(err)}
		}
		b.reading.Lock()
		events, batch = b.client.Poll(append(events[:0], first)), batch[:0]
		b.reading.Unlock()
		now := time.Now().UnixMicro()
		for i := range events {
			e := &events[i]
			batch = append(batch, translate(now, e))
			if e.Type == client.State && e.ID == (codec.StateID{Origin: b.client.Self(), Key: positionKey}) {
				kept, _ := parsePosition(e.Data) // the others report a bad one
				b.written.Store(kept.count)
			}
			if e.Type == client.Notice && e.Reason == codec.Draining {
				b.sendNumbered()
				b.client.Flush()
			}
			open = open && e.Type != client.Closed
		}
		b.report(batch...)
	}
}

func reasonOf(err error) codec.Reason {
	if typed, ok := errors.AsType[*codec.Error](err); ok {
		return typed.Reason
	}
	return codec.Reason(err.Error())
}

func translate(now int64, e *client.Event) event {
	out := event{at: now, kind: e.Type.String(), member: uint32(e.From), text: e.Data}
	switch e.Type {
	case client.State, client.StateRemoved:
		out.origin, out.key = uint32(e.ID.Origin), e.ID.Key
	case client.Message:
		out.key = uint32(e.Channel)
	case client.Joined:
		out.origin = uint32(e.Host)
		if e.Rejoined {
			out.text = []byte(rejoined)
		}
	default:
		out.origin, out.text = uint32(e.Host), []byte(e.Reason)
	}
	return out
}

func (b *bot) order(word string) { b.orders <- word }

func (b *bot) play(ctx context.Context) {
	select {
	case <-b.orders:
	case <-ctx.Done():
		return
	}
	time.Sleep(rand.N(ticksPerMessage * tick)) // players' frames are not in step
	frames := time.NewTicker(tick)
	defer frames.Stop()
	for {
		count := b.written.Add(1)
		b.write(entryID{uint32(b.client.Self()), positionKey}, position{count, time.Now().UnixMicro()}.encode(), nil)
		if count%ticksPerMessage == 0 {
			b.sendNumbered()
		}
		b.client.Flush()
		select {
		case <-frames.C:
		case <-b.orders:
			b.report(event{kind: "stopped"})
			return
		case <-ctx.Done():
			return
		}
	}
}

func (b *bot) write(id entryID, value []byte, options *codec.StateOptions) {
	b.report(event{kind: "wrote", origin: id.origin, key: id.key, text: value})
	b.expect(b.client.WriteState(codec.StateID{Origin: codec.MemberID(id.origin), Key: id.key}, value, options))
}

func (b *bot) sendNumbered() {
	b.report(event{kind: "sent"})
	b.send(numberedChannel, fmt.Appendf(nil, "%032d", b.sent.Add(1)))
}

func (b *bot) send(channel uint8, data []byte) {
	b.expect(b.client.TrySend(codec.Message{Mode: codec.Ordered, Channel: channel, Data: data}))
}

func (b *bot) expect(err error) {
	if err != nil {
		b.report(event{kind: "refused", text: []byte(err.Error())})
	}
}

// close follows the end of the bot's context.
func (b *bot) close() {
	_ = b.client.Close() // the ledger has how the session ended
	b.running.Wait()
}

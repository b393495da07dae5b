package client_test

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

func TestOversizedMessagesAreRefusedAndTheLargestArrives(t *testing.T) {
	onBothSocketPaths(t, func(t *testing.T, config relay.Config) {
		config.MaxReliableSize, config.MaxUnreliableSize, config.MaxStateSize = 100_000, 2000, 100
		server, ctx := startRelay(t, config), patience(t)
		a, b := member(t, server, client.Config{}), member(t, server, client.Config{})
		wantError(t, a.Send(ctx, codec.Message{Data: make([]byte, 100_001), Mode: codec.Ordered}), codec.MessageTooLarge)
		wantError(t, a.TrySend(codec.Message{Data: make([]byte, 2001)}), codec.MessageTooLarge)
		wantError(t, a.SetState(0, make([]byte, 101)), codec.MessageTooLarge)
		wantError(t, a.Join(client.JoinRequest{Room: "y", Data: make([]byte, 1<<20)}).Wait(ctx), codec.MessageTooLarge)
		largest := strings.Repeat("x", a.Limits().Reliable)
		say(t, a, largest)
		check(t, a.Close())
		hear(t, b, largest)
		wantError(t, a.TrySend(codec.Message{}), codec.Left)
	})
}

func TestSendWaitsUnderItsContextWhileTheQueueIsFull(t *testing.T) {
	server := startRelay(t, relay.Config{})
	a, b := member(t, server, client.Config{SendQueue: 8 << 10}), member(t, server, client.Config{})
	check(t, a.SetConditions(client.Conditions{Loss: 1}))
	filler, queued := codec.Message{Data: make([]byte, 1000), Mode: codec.Ordered}, 0
	// What leaves the queue for the dead link makes room, so each kind of send goes on until it is refused.
	fill := func(send func() error) (err error) {
		for queued < 1000 && err == nil {
			if err = send(); err == nil {
				queued++
			}
		}
		return err
	}
	wantError(t, fill(func() error { return a.TrySend(filler) }), codec.QueueFull)
	wantError(t, fill(func() error {
		brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		return a.Send(brief, filler)
	}), context.DeadlineExceeded)

	time.AfterFunc(20*time.Millisecond, func() { _ = a.SetConditions(client.Conditions{}) }) // they are valid
	last := strings.Repeat("y", 4000)
	say(t, a, last)
	for range queued {
		hear(t, b, string(filler.Data))
	}
	hear(t, b, last)
}

func TestConditionsShowInEchoAndStats(t *testing.T) {
	const delay = 20 * time.Millisecond
	server := startRelay(t, relay.Config{})
	a, b := member(t, server, client.Config{Conditions: client.Conditions{Delay: delay}}), member(t, server, client.Config{})
	before := a.Stats()
	rtt, err := a.Echo(patience(t), 1000)
	for errors.Is(err, codec.Timeout) && a.Err() == nil { // an echo is not repeated
		rtt, err = a.Echo(patience(t), 1000)
	}
	check(t, err)
	if after := a.Stats(); min(rtt, after.RTT) < 2*delay || after.BytesSent < before.BytesSent+900 || after.BytesReceived < before.BytesReceived+900 {
		t.Errorf("an echo of %v took the stats from %+v to %+v", rtt, before, after)
	}

	check(t, a.SetConditions(client.Conditions{Loss: 0.2, Duplicate: 0.1, Reorder: 0.1, Corrupt: 0.05}))
	padding := strings.Repeat(".", 1000)
	for i := range 100 {
		say(t, a, strconv.Itoa(i)+padding)
	}
	for i := range 100 {
		hear(t, b, strconv.Itoa(i)+padding)
	}
	if stats := a.Stats(); stats.Resends == 0 || stats.Loss == 0 {
		t.Errorf("no loss shows in %+v", stats)
	}
	eventually(t, "an empty send queue", func() bool { return a.Stats().SendQueue == 0 })
}

func TestKeptEventsNeverChange(t *testing.T) {
	onBothSocketPaths(t, func(t *testing.T, config relay.Config) {
		server := startRelay(t, config)
		reader := member(t, server, client.Config{})
		senders := []*client.Client{member(t, server, client.Config{}), member(t, server, client.Config{})}
		var kept []client.Event
		buffer, rounds := make([]byte, 3000), 0
		payload := func(from codec.MemberID, round int) []byte {
			return bytes.Repeat([]byte{byte(from), byte(round)}, 1+round*97%1400)
		}
		for began := time.Now(); rounds < 20 || time.Since(began) < 200*time.Millisecond; rounds++ {
			for _, c := range senders {
				size := copy(buffer, payload(c.Self(), rounds))
				check(t, c.Send(patience(t), codec.Message{Data: buffer[:size], Mode: codec.Ordered}))
			}
			kept = append(kept, next(t, reader, client.Message), next(t, reader, client.Message))
		}
		for i, event := range kept {
			if !bytes.Equal(event.Data, payload(event.From, i/2)) {
				t.Fatalf("message %d of member %d has changed", i/2, event.From)
			}
		}
	})
}

package relay

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
	"github.com/tickrelay/tickrelay/relay/internal/engine"
)

const (
	// parallelMoves hides the round trips to NATS, and keeps each room's pause short.
	parallelMoves = 8
	// firstRounds are made before any player is told of a drain, since a refusal may be a matter of the moment.
	firstRounds       = 3
	firstRoundSpacing = 250 * time.Millisecond
	// laterRoundSpacing is how soon a node that comes up during a drain gets rooms.
	laterRoundSpacing = time.Second
	// pauseSpacing spares a game that was paused in vain.
	pauseSpacing = 10 * time.Second
)

var errSpared = errors.New("the room was paused in vain a moment ago")

// nodeState is what a relay has as a node of a cluster.
type nodeState struct {
	mover clusterlink.Mover // nil for a lone relay; set before it serves
	round chan struct{}     // full during a round of moves: several drains may run at once

	mu     sync.Mutex
	paused map[*engine.Room]time.Time // when a drain's move last failed after the freeze
}

func (s *Server) isNode() bool { return s.node.mover != nil }

// drainNode moves what rooms it may, and tells the others' members when they will end. It returns when their
// games are over and no room is under way, or ctx ends, or the relay closes.
func (s *Server) drainNode(ctx context.Context) {
	ctx, cancel := s.untilClosed(ctx)
	defer cancel()
	deadline := s.deadlineOf(ctx)
	s.stopCreating()
	done := func() bool { return !s.node.mover.InTransit() && s.engine.Directory().Deserted() }
	stayed := s.makeFirstRounds(ctx)
	for {
		s.announceEnd(stayed, deadline)
		spacing, stop := context.WithTimeout(ctx, laterRoundSpacing)
		await(spacing, nil, done)
		stop()
		last := ctx.Err() != nil || done() // decided first, so that the round sees an empty room that has just come
		stayed, _ = s.moveAll(ctx, pauseSpacing)
		if last && (ctx.Err() != nil || done()) {
			return
		}
	}
}

// announceEnd waits for a save that is under way, whose rooms will not end.
func (s *Server) announceEnd(rooms []*engine.Room, deadline time.Duration) {
	s.saving.Lock()
	defer s.saving.Unlock()
	for _, room := range rooms {
		room.AnnounceDrain(deadline)
	}
}

// moveRoomsAway moves what rooms it may, and tells nobody of the others. It returns when no room is under way,
// or half of the time is up.
func (s *Server) moveRoomsAway(ctx context.Context) {
	if !s.isNode() {
		return
	}
	ctx, cancel := s.untilClosed(ctx)
	defer cancel()
	if deadline, limited := ctx.Deadline(); limited {
		defer time.AfterFunc(time.Until(deadline)/2, cancel).Stop()
	}
	s.makeFirstRounds(ctx)
	await(ctx, nil, func() bool { return !s.node.mover.InTransit() })
}

func (s *Server) untilClosed(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-s.closeAsked:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

func (s *Server) makeFirstRounds(ctx context.Context) (stayed []*engine.Room) {
	for round := 1; ; round++ {
		stayed, why := s.moveAll(ctx, 0)
		if why == nil {
			return stayed
		}
		if round == firstRounds || ctx.Err() != nil {
			log := s.config.log()
			log.Warn().Int("rooms", len(stayed)).AnErr("first_error", why).Msg("some rooms could not be moved, and go on here")
			return stayed
		}
		select {
		case <-time.After(firstRoundSpacing):
		case <-ctx.Done():
		}
	}
}

// moveAll tries each room once, if drains move rooms, but for those that were paused in vain within spare.
func (s *Server) moveAll(ctx context.Context, spare time.Duration) (stayed []*engine.Room, why error) {
	select {
	case s.node.round <- struct{}{}:
		defer func() { <-s.node.round }()
	case <-ctx.Done(): // then no move begins
	}
	var rooms []*engine.Room
	for _, entry := range s.engine.Directory().All() {
		rooms = append(rooms, engine.RoomOf(entry))
	}
	if !s.node.mover.DrainMovesRooms() {
		return rooms, nil
	}
	var moving errgroup.Group
	moving.SetLimit(parallelMoves)
	for i, room := range rooms {
		moving.Go(func() error {
			err := s.node.moveForDrain(ctx, room, spare)
			if err == nil {
				rooms[i] = nil
			}
			return err
		})
	}
	why = moving.Wait()
	return slices.DeleteFunc(rooms, func(room *engine.Room) bool { return room == nil }), why
}

// moveForDrain returns why the room is still here.
func (n *nodeState) moveForDrain(ctx context.Context, room *engine.Room, spare time.Duration) error {
	n.mu.Lock()
	paused := n.paused[room]
	n.mu.Unlock()
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case time.Since(paused) < spare:
		return errSpared
	}
	moving := &movingRoom{Room: room}
	movedTo, err := n.mover.Move(ctx, moving, "")
	if movedTo != "" || errors.Is(err, codec.RoomClosed) {
		return nil
	}
	if moving.paused {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.paused[room] = time.Now()
	}
	return err
}

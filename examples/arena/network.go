package main

import (
	"bytes"
	"errors"
	"strconv"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/client/interp"
	"github.com/tickrelay/tickrelay/client/typed"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/arena"
)

var chat = typed.NewChannel[arena.Chat](arena.ChatChannel, codec.Ordered)

// session keeps a world in step with a room. Only close waits, so it all runs in the frame loop.
type session struct {
	*world
	name     string
	client   *client.Client
	joining  *client.Call
	taking   *client.Call // the latest try for a gem
	events   []client.Event
	sent     []byte
	nextSend time.Time
}

func join(address, name string) (*session, error) {
	c, err := client.Connect(address, client.Config{Name: name, Game: arena.Game, Version: arena.Version})
	if err != nil {
		return nil, err
	}
	joining := c.Join(client.JoinRequest{Room: arena.Room, Options: arena.RoomOptions()})
	return &session{world: newWorld(), name: name, client: c, joining: joining}, nil
}

// receive applies what has arrived, and moves the other players. An error ends the game.
func (s *session) receive() error {
	if _, err := s.joining.Result(); err != nil {
		return err
	}
	s.events = s.client.Poll(s.events[:0])
	clock := s.client.Clock()
	for _, event := range s.events {
		switch event.Type {
		case client.Joined:
			s.sent = nil
			s.enter(event.From, s.name, s.client.Room().Properties)
		case client.Synced:
			s.synced = true
		case client.MemberJoined:
			s.addPlayer(event.From, event.Name, event.Properties)
		case client.MemberLeft:
			s.removePlayer(event.From, event.Reason)
		case client.MemberAway, client.MemberBack:
			s.setAway(event.From, event.Type == client.MemberAway)
		case client.MemberChanged:
			s.setScore(event.From, event.Properties)
		case client.RoomChanged:
			if won := s.moveGems(event.From, event.Properties); won {
				s.client.SetMemberProperties(0, codec.Properties{arena.ScoreProperty: strconv.Itoa(s.me.score)}, nil)
			}
		case client.State: // other players' bytes may be anything: what does not decode is ignored
			if pose, err := typed.Decode[arena.Pose](event.Data); err == nil && event.ID.Key == arena.PoseKey {
				s.addPose(event.From, interp.TickTime(event.Tick, clock.TickRate), pose)
			}
		case client.Message:
			if said, err := chat.Decode(event.Data); err == nil && event.Channel == chat.Number() {
				s.addChat(event.From, said.Text)
			}
		case client.Left, client.Closed:
			return &codec.Error{Reason: event.Reason, Detail: event.Detail}
		}
	}
	// Far enough in the past that the next pose has arrived, even if one was lost.
	s.showAt(clock.Time - 2*arena.SendInterval - s.client.Stats().RTT/2)
	return nil
}

// send publishes the player's pose, and tries for a gem that it touches.
func (s *session) send(now time.Time) error {
	defer s.client.Flush()
	if key, ok := s.touchedGem(); ok && !pending(s.taking) {
		// The relay moves the gem only if it is still there, so of all who ask, one gets it.
		s.taking = s.client.SetRoomProperties(codec.Properties{key: arena.RandomGem()}, codec.Properties{key: s.gems[key]})
	}
	if now.Before(s.nextSend) {
		return nil
	}
	s.nextSend = now.Truncate(arena.SendInterval).Add(arena.SendInterval)
	data, err := typed.Encode(s.me.pose)
	if err != nil || bytes.Equal(data, s.sent) {
		return err
	}
	s.sent = data // as state, a pose is sent once, and still reaches late joiners
	if err := s.client.SetState(arena.PoseKey, data); !errors.Is(err, codec.NotInRoom) {
		return err
	}
	return nil // the next event says why
}

func (s *session) say(text string) error {
	message, err := chat.Message(arena.Chat{Text: text})
	if err != nil {
		return err
	}
	message.To.Audience = codec.Everyone // so that all logs have one order
	return s.client.TrySend(message)
}

func (s *session) close() {
	_ = s.client.Close() // a last chat line may be lost, and the player has gone
}

func pending(call *client.Call) bool {
	if call == nil {
		return false
	}
	done, _ := call.Result()
	return !done
}

package client

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/player"
)

// EventType says what happened.
type EventType uint8

// The events, with the fields that each sets. Later releases may add more.
const (
	Message       = EventType(player.Message)       // From, Data, Mode, Channel, Tick
	State         = EventType(player.State)         // ID, From (the owner), Data, Tick (of the write); also for a new owner
	StateRemoved  = EventType(player.StateRemoved)  // ID, Hidden
	Connected     = EventType(player.Connected)     // User
	Joined        = EventType(player.Joined)        // From (the client's own ID), Host, Seat, Rejoined; the roster and the state follow
	Synced        = EventType(player.Synced)        // the roster and the state of earlier ticks are complete; live traffic follows
	Left          = EventType(player.Left)          // Reason, Detail; the session goes on, or the client rejoins
	MemberJoined  = EventType(player.MemberJoined)  // From, Name, User, Properties; also for those already there
	MemberLeft    = EventType(player.MemberLeft)    // From, Reason
	MemberAway    = EventType(player.MemberAway)    // From
	MemberBack    = EventType(player.MemberBack)    // From, Rejoined
	MemberChanged = EventType(player.MemberChanged) // From, Properties (those that changed)
	RoomChanged   = EventType(player.RoomChanged)   // From, Properties (those that changed; none if options did)
	HostChanged   = EventType(player.HostChanged)   // Host
	Notice        = EventType(player.Notice)        // Reason, Detail, ID if it is about a state entry, From if about a member, Deadline if draining
	Closed        = EventType(player.Closed)        // Reason, Detail; the last event
)

var eventNames = [...]string{
	Message: "message", State: "state", StateRemoved: "state_removed", Connected: "connected", Joined: "joined",
	Synced: "synced", Left: "left", MemberJoined: "member_joined", MemberLeft: "member_left", MemberAway: "member_away",
	MemberBack: "member_back", MemberChanged: "member_changed", RoomChanged: "room_changed", HostChanged: "host_changed",
	Notice: "notice", Closed: "closed",
}

func (t EventType) String() string {
	if t == 0 || int(t) >= len(eventNames) {
		return fmt.Sprintf("event(%d)", uint8(t))
	}
	return eventNames[t]
}

// Event is one thing that happened. The application may keep its Data: nothing changes or reuses it.
type Event struct {
	Type       EventType
	Mode       codec.Mode
	Channel    uint8
	Hidden     bool // the entry still exists, but outside the client's groups
	From, Host codec.MemberID
	ID         codec.StateID
	Tick       uint64
	Data       []byte
	Name, User string
	Properties codec.Properties
	Reason     codec.Reason
	Detail     string
	Seat       string        // the ticket that reclaims the client's seat
	Rejoined   bool          // the member has reclaimed its seat, and missed the messages meanwhile
	Deadline   time.Duration // from the notice until the room ends; 0 if there is no limit
}

func (e *Event) set(from *player.Event) {
	*e = Event{
		Type: EventType(from.Type), Mode: from.Mode, Channel: from.Channel, Hidden: from.Hidden,
		From: from.From, ID: from.ID, Tick: from.Tick, Data: from.Data,
	}
	if c := from.Control; c != nil {
		e.Host, e.Name, e.User, e.Reason, e.Detail = c.Host, c.Name, c.User, c.Reason, c.Detail
		e.Properties, e.ID = maps.Clone(c.Properties), codec.StateID{Origin: c.Origin, Key: c.Key}
		e.Seat, e.Rejoined = c.Seat, c.Rejoined
		e.Deadline = time.Duration(min(c.DeadlineMillis, math.MaxInt64/uint64(time.Millisecond))) * time.Millisecond
	}
}

// Poll appends every waiting event to dst, and never waits. Pass the last result cut to length 0 to reuse it.
//
// If the application reads nothing for half a second, the relay holds further data back, and keeps it fresh.
func (c *Client) Poll(dst []Event) []Event {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.now()
	for c.player.Next(now, &c.event) {
		dst = slices.Grow(dst, 1)[:len(dst)+1]
		dst[len(dst)-1].set(&c.event)
	}
	c.afterRead(now)
	return dst
}

func (c *Client) afterRead(now time.Duration) {
	if c.player.Paused() {
		c.service(now, false)
	}
}

// Next waits for an event. When the session has ended and all earlier events are read, it returns why, in
// place of the [Closed] event.
func (c *Client) Next(ctx context.Context) (event Event, err error) {
	err = c.await(ctx, func(now time.Duration) (bool, error) {
		found := c.player.Next(now, &c.event) && c.event.Type != player.Closed
		if found {
			event.set(&c.event)
		}
		if c.afterRead(now); found {
			return true, nil
		}
		return false, c.err()
	})
	return event, err
}

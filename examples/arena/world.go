package main

import (
	"cmp"
	"fmt"
	"image/color"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tickrelay/tickrelay/client/interp"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/arena"
)

const (
	logLines   = 7
	bubbleTime = 4 * time.Second
	burstTime  = 500 * time.Millisecond
)

type player struct {
	id     codec.MemberID
	name   string
	score  int
	away   bool
	placed bool // a pose has arrived
	pose   arena.Pose
	poses  interp.Buffer[arena.Pose]
	said   string
	saidAt time.Time
}

type logLine struct {
	name, text string
	color      color.NRGBA
	chat       bool
}

// burst marks where a gem was taken.
type burst struct {
	place arena.Point
	color color.NRGBA
	began time.Time
}

// world is what the player knows of the game.
type world struct {
	me      *player // nil until the room is joined
	synced  bool
	players map[codec.MemberID]*player
	gems    codec.Properties
	bursts  map[string]burst // by gem
	log     []logLine
}

func newWorld() *world {
	return &world{players: map[codec.MemberID]*player{}, gems: codec.Properties{}, bursts: map[string]burst{}}
}

func (w *world) enter(self codec.MemberID, name string, room codec.Properties) {
	w.me = &player{id: self, name: oneLine(name), pose: arena.Spawn(self), placed: true}
	w.players = map[codec.MemberID]*player{self: w.me}
	for _, key := range arena.GemProperties {
		w.gems[key] = room[key]
	}
}

func (w *world) addPlayer(id codec.MemberID, name string, properties codec.Properties) {
	p := &player{id: id, name: oneLine(name), poses: interp.Buffer[arena.Pose]{Blend: arena.Blend, MaxAhead: 3 * arena.SendInterval}}
	w.players[id] = p
	w.setScore(id, properties)
	if w.synced {
		w.note(p, "joined", false)
	}
}

func (w *world) removePlayer(id codec.MemberID, reason codec.Reason) {
	if p := w.players[id]; p != nil {
		text := "left"
		if reason != codec.Left {
			text = fmt.Sprintf("left (%s)", reason)
		}
		w.note(p, text, false)
		delete(w.players, id)
	}
}

func (w *world) setAway(id codec.MemberID, away bool) {
	if p := w.players[id]; p != nil {
		p.away = away
	}
}

// setScore skips the player's own, whose echo may be behind.
func (w *world) setScore(id codec.MemberID, changed codec.Properties) {
	if score, ok := changed[arena.ScoreProperty]; ok && w.players[id] != nil && id != w.me.id {
		w.players[id].score = arena.ParseCount(score)
	}
}

// moveGems applies a member's change to the room, and reports whether the player won a gem by it.
func (w *world) moveGems(by codec.MemberID, changed codec.Properties) (won bool) {
	for _, key := range arena.GemProperties {
		value, ok := changed[key]
		if !ok {
			continue
		}
		if place, ok := arena.ParseGem(w.gems[key]); ok {
			w.bursts[key] = burst{place, arena.Color(by), time.Now()}
		}
		if w.gems[key] = value; by == w.me.id {
			w.me.score++
			won = true
		}
	}
	return won
}

func (w *world) touchedGem() (key string, ok bool) {
	for key, value := range w.gems {
		if gem, ok := arena.ParseGem(value); ok && w.me.pose.Touches(gem) {
			return key, true
		}
	}
	return "", false
}

func (w *world) addPose(id codec.MemberID, at time.Duration, pose arena.Pose) {
	if p := w.players[id]; p != nil && p != w.me {
		p.poses.Add(at, pose)
	}
}

// showAt puts the other players where they were at a room time.
func (w *world) showAt(at time.Duration) {
	for _, p := range w.players {
		if p != w.me {
			p.pose, p.placed = p.poses.At(at)
		}
	}
}

func (w *world) addChat(id codec.MemberID, text string) {
	if p := w.players[id]; p != nil {
		p.said, p.saidAt = oneLine(text), time.Now()
		w.note(p, text, true)
	}
}

func (w *world) note(p *player, text string, chat bool) {
	w.log = append(w.log, logLine{p.name, oneLine(text), arena.Color(p.id), chat})
	w.log = w.log[max(0, len(w.log)-logLines):]
}

// ranking returns the players, best first.
func (w *world) ranking() []*player {
	return slices.SortedFunc(maps.Values(w.players), func(a, b *player) int { return cmp.Or(b.score-a.score, cmp.Compare(a.id, b.id)) })
}

// oneLine keeps other people's text from breaking or reversing a line.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
			return ' '
		}
		return r
	}, text)
}

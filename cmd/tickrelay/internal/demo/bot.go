package demo

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/client/typed"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/arena"
)

// The page's controls set these properties of the room. Their limits leave a bot able to hear the next change.
const (
	lossProperty  = "bot_loss"  // percent
	delayProperty = "bot_delay" // milliseconds each way
	maxLoss       = 50
	maxDelay      = 500
)

// The first bot reports its round trip in a member property, so that the page can show what the controls do.
const (
	pingProperty = "bot_ping" // milliseconds
	pingInterval = time.Second
)

const (
	botSight = 130 // how near a gem must be for a bot to go for it
	botTurn  = 3.5 // radians a second
	botPace  = 0.6 // of a player's speed, so that people can win
)

var (
	chat     = typed.NewChannel[arena.Chat](arena.ChatChannel, codec.Ordered)
	botLines = []string{"Mine!", "Got one", "Too slow", "Shiny", "Another for me", "Beep boop"}
)

// bot is a UDP client that roams the arena.
type bot struct {
	client  *client.Client
	self    codec.MemberID
	room    codec.Properties
	pose    arena.Pose
	heading float64
	goal    arena.Point
	score   int
	asked   string // the last gem that it tried for

	reportsPing bool
	reportedAt  time.Time
}

func joinBot(ctx context.Context, address string, number int) (*bot, error) {
	c, err := client.Dial(ctx, address, client.Config{Name: fmt.Sprint("Bot ", number), Game: arena.Game, Version: arena.Version})
	if err != nil {
		return nil, err
	}
	if err := c.Join(client.JoinRequest{Room: arena.Room}).Wait(ctx); err != nil {
		_ = c.Close() // nothing was sent that could be lost
		return nil, err
	}
	b := &bot{client: c, self: c.Self(), pose: arena.Spawn(c.Self()), reportsPing: number == 1}
	b.goal = b.pose.Point()
	return b, b.roomChanged(c.Room().Properties)
}

// play runs until the bot's session ends, and returns why.
func (b *bot) play() error {
	time.Sleep(rand.N(arena.SendInterval)) // real players are not in step
	ticker := time.NewTicker(arena.SendInterval)
	defer ticker.Stop()
	var events []client.Event
	for last := time.Now(); ; {
		<-ticker.C
		events = b.client.Poll(events[:0])
		for i := range events {
			if err := b.handle(&events[i]); err != nil {
				return err
			}
		}
		now := time.Now()
		b.move(now.Sub(last))
		last = now
		b.reportPingIfDue(now)
		data, err := typed.Encode(b.pose)
		if err == nil {
			err = b.client.SetState(arena.PoseKey, data)
		}
		if err != nil {
			return cmp.Or(b.client.Err(), err)
		}
		b.client.Flush()
	}
}

func (b *bot) handle(event *client.Event) error {
	if event.Type != client.RoomChanged {
		return nil
	}
	if event.From == b.self { // it changes nothing but gems
		b.score++
		b.client.SetMemberProperties(0, codec.Properties{arena.ScoreProperty: strconv.Itoa(b.score)}, nil)
		if rand.N(25) == 0 {
			_ = chat.Send(b.client.TrySend, arena.Chat{Text: botLines[rand.N(len(botLines))]}) // a boast can be spared
		}
	}
	return b.roomChanged(event.Properties)
}

func (b *bot) roomChanged(changes codec.Properties) error {
	b.room = b.room.With(changes)
	return b.client.SetConditions(client.Conditions{
		Loss:  float64(min(arena.ParseCount(b.room[lossProperty]), maxLoss)) / 100,
		Delay: time.Duration(min(arena.ParseCount(b.room[delayProperty]), maxDelay)) * time.Millisecond,
	})
}

func (b *bot) reportPingIfDue(now time.Time) {
	if b.reportsPing && now.Sub(b.reportedAt) >= pingInterval {
		b.reportedAt = now
		b.client.SetMemberProperties(0, codec.Properties{pingProperty: fmt.Sprint(b.client.Stats().RTT.Milliseconds())}, nil)
	}
}

func (b *bot) move(elapsed time.Duration) {
	here := b.pose.Point()
	if here.Distance(b.goal) < botSight {
		b.goal = arena.Point{X: rand.Float64() * arena.Width, Y: rand.Float64() * arena.Height}
	}
	goal := b.goal
	for _, key := range arena.GemProperties {
		value := b.room[key]
		gem, ok := arena.ParseGem(value)
		if !ok || value == b.asked || here.Distance(gem) > botSight {
			continue
		}
		if goal = gem; b.pose.Touches(gem) {
			b.asked = value
			b.client.SetRoomProperties(codec.Properties{key: arena.RandomGem()}, codec.Properties{key: value})
		}
	}
	turn, limit := math.Remainder(math.Atan2(goal.Y-here.Y, goal.X-here.X)-b.heading, 2*math.Pi), botTurn*elapsed.Seconds()
	b.heading += min(max(turn, -limit), limit)
	b.pose = b.pose.Step(math.Cos(b.heading), math.Sin(b.heading), time.Duration(botPace*float64(elapsed)))
}

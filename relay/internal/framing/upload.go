package framing

import (
	"bytes"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
)

const (
	// instalment is what a channel pays in one turn.
	instalment = 2 << 10
	// commandOverhead is paid for each command, so that empty ones are limited too.
	commandOverhead = 8
	// Messages and state may take this many seconds' worth at once, as over UDP. Reliable messages stop
	// well before that, so that a transfer leaves the rest for a game's ticks.
	burstSeconds, reliableBurstSeconds = 2, 0.25
	// reliableShare is what reliable messages get of the rate whatever else is sent.
	reliableShare = 1.0 / 3
)

// uploadQuota holds a client to the upload rate, as a UDP client's own pacing does.
type uploadQuota struct {
	perSecond     float64
	all, reliable backpressure.Quota
}

func (u *uploadQuota) isOpen(now time.Duration) bool {
	return u.all.Open(now, backpressure.Rate{PerSecond: u.perSecond, Burst: u.perSecond * burstSeconds})
}

func (u *uploadQuota) charge(bytes int) { u.all.Charge(bytes) }

// takeReliable charges for a part of a reliable message, if that may go now.
func (u *uploadQuota) takeReliable(now time.Duration, bytes int) bool {
	burst := u.perSecond * reliableBurstSeconds
	open := u.all.Open(now, backpressure.Rate{PerSecond: u.perSecond, Burst: burst}) ||
		u.reliable.Take(now, backpressure.Rate{PerSecond: u.perSecond * reliableShare, Burst: burst * reliableShare}, bytes)
	if open {
		u.all.Charge(bytes)
	}
	return open
}

// lanes hold the reliable messages that are taken, and wait for the upload rate or for the room. Each
// channel has its own, so that a large message delays no other channel's.
type lanes struct {
	all  []lane // none is empty
	turn int
	cost int // the sum of codec.Message.Cost
}

type lane struct {
	channel  uint8
	messages []queued
	paid     int // of the first
}

func channelOf(message *queued) uint8 { return message.body[0] }

func priceOf(q *queued) int { return len(q.body) + commandOverhead }

func (ls *lanes) isEmpty() bool { return len(ls.all) == 0 }

func (ls *lanes) find(channel uint8) int {
	return slices.IndexFunc(ls.all, func(l lane) bool { return l.channel == channel })
}

// push ends the loan of the message's body.
func (ls *lanes) push(message queued) {
	if len(message.body) <= largestShared {
		message.body = bytes.Clone(message.body)
	}
	i := ls.find(channelOf(&message))
	if i < 0 {
		i = len(ls.all)
		ls.all = append(ls.all, lane{channel: channelOf(&message)})
	}
	ls.all[i].messages = append(ls.all[i].messages, message)
	ls.cost += message.size
}

// current returns the lane whose turn it is.
func (ls *lanes) current() *lane {
	ls.turn %= len(ls.all)
	return &ls.all[ls.turn]
}

// pop takes the current lane's first message.
func (ls *lanes) pop() queued {
	l := ls.current()
	first := l.messages[0]
	l.messages[0] = queued{}
	l.messages, l.paid = l.messages[1:], 0
	if len(l.messages) == 0 {
		ls.all = slices.Delete(ls.all, ls.turn, ls.turn+1)
	}
	ls.cost -= first.size
	return first
}

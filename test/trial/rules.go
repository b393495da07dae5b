//go:build linux

package main

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"
)

// What every member does; c/member.c and page/member.ts do the same. Between the orders "play" and "stop"
// it writes a position each tick, and sends the next numbered message every fifth. When the relay says
// that it is draining, it sends one more.
const (
	roomName        = "trial"
	tickRate        = 20
	tick            = time.Second / tickRate
	ticksPerMessage = 5

	positionKey, keptKey         = 0, 1
	numberedChannel, bulkChannel = 0, 1

	// What the first host and its heir write to the kept entry.
	firstRound, secondRound = "round-1", "round-2"

	// Each way, for the members on UDP.
	linkLoss  = 0.05
	linkDelay = 40 * time.Millisecond
)

// bulk is the large message. It is text, so that it fits in a line of a report.
var bulk = sync.OnceValue(func() []byte {
	random := make([]byte, 1<<19)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random) // never fails
	return hex.AppendEncode(nil, random)
})

// position is a state value of 32 bytes: which write it is, and its time in Unix microseconds.
type position struct{ count, at int64 }

func (p position) encode() []byte { return fmt.Appendf(nil, "%015d:%016d", p.count, p.at) }

func parsePosition(value []byte) (position, bool) {
	first, second, _ := bytes.Cut(value, []byte(":"))
	count, badCount := strconv.ParseInt(string(first), 10, 64)
	at, badTime := strconv.ParseInt(string(second), 10, 64)
	return position{count, at}, badCount == nil && badTime == nil
}

package backpressure

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

const (
	maxUnreliablePieces = 4096
	maxUnreliableBytes  = 1 << 20
	// senderBuckets is the largest room. Senders that share a bucket share their turns.
	senderBuckets = 1024
	// maxWeighed bounds the work for a slow client: older ticks wait until the newer ones are gone.
	maxWeighed = 384
)

type piece struct {
	span   codec.Span
	queued time.Duration
}

// unreliableQueue keeps its pieces oldest first.
type unreliableQueue struct {
	pieces  []piece
	bytes   int
	dropped uint64
	turn    uint16 // the bucket that is served first
}

func (u *unreliableQueue) push(now time.Duration, span codec.Span) {
	u.pieces = append(u.pieces, piece{span.Retain(), now})
	u.bytes += span.Size()
	for len(u.pieces) > maxUnreliablePieces || u.bytes > maxUnreliableBytes {
		u.drop(1 + len(u.pieces)/16)
	}
}

func (u *unreliableQueue) expire(before time.Duration) {
	stale := 0
	for stale < len(u.pieces) && u.pieces[stale].queued < before {
		stale++
	}
	if stale > 0 {
		u.drop(stale)
	}
}

func (u *unreliableQueue) drop(oldest int) {
	for _, p := range u.pieces[:oldest] {
		u.discard(p)
	}
	u.pieces = slices.Delete(u.pieces, 0, oldest)
}

func (u *unreliableQueue) discard(p piece) {
	u.dropped += uint64(p.span.Len())
	u.bytes -= p.span.Size()
	p.span.Release()
}

func sendWhole(link Link, span codec.Span) {
	f := framePool.Get().(*Frame)
	for *f = (Frame{Span: span}); f.Span.Len() > 0; {
		link.Send(f)
	}
	*f = Frame{}
	framePool.Put(f)
}

// A frame passed to an interface would otherwise be allocated for each send.
var framePool = sync.Pool{New: func() any { return new(Frame) }}

func (u *unreliableQueue) flush(link Link, budget int) {
	// Whole ticks need no choice among senders, so a client that is only a little behind stays cheap.
	first, bytes := len(u.pieces), 0
	for i := len(u.pieces) - 1; i >= 0; i-- {
		if bytes += u.pieces[i].span.Size(); bytes > budget {
			break
		}
		if i == 0 || u.pieces[i-1].queued != u.pieces[i].queued {
			first = i
		}
	}
	if first == len(u.pieces) {
		u.flushFreshest(link, budget)
		return
	}
	for _, p := range u.pieces[first:] {
		sendWhole(link, p.span)
		u.bytes -= p.span.Size()
		p.span.Release()
	}
	clear(u.pieces[first:])
	u.pieces = u.pieces[:first]
	u.dropSequenced(first)
}

// dropSequenced drops the sequenced messages among the oldest pieces, since newer ones have been sent.
// It returns how many of those pieces are left.
func (u *unreliableQueue) dropSequenced(oldest int) int {
	kept := slices.DeleteFunc(u.pieces[:oldest], func(p piece) bool {
		sequenced := p.span.Kind() == codec.KindInOrder
		if sequenced {
			u.discard(p)
		}
		return sequenced
	})
	u.pieces = slices.Delete(u.pieces, len(kept), oldest)
	return len(kept)
}

type candidate struct {
	size   int32
	rank   int32 // 0 for its sender's newest message
	bucket uint16
	chosen bool
}

// selection is the working memory of flushFreshest.
type selection struct {
	candidates []candidate // one for each message, newest first
	rankBytes  []int
	marginal   []*candidate
	kept       []piece
	seen       [senderBuckets]int32
	served     [senderBuckets]bool
}

var selectionPool = sync.Pool{New: func() any { return new(selection) }}

// flushFreshest sends each sender's newest message, then each one's second newest, and so on while the
// budget lasts. What is chosen goes out oldest first.
func (u *unreliableQueue) flushFreshest(link Link, budget int) {
	s := selectionPool.Get().(*selection)
	older, weighed := len(u.pieces), 0
	for older > 0 && (weighed < maxWeighed || u.pieces[older-1].queued == u.pieces[older].queued) {
		older--
		weighed += u.pieces[older].span.Len()
	}
	older = u.dropSequenced(older)
	s.rank(u.pieces[older:])
	u.turn = s.choose(budget, u.turn)
	next := len(s.candidates)
	for _, p := range u.pieces[older:] {
		sequenced := p.span.Kind() == codec.KindInOrder
		for rest := p.span; rest.Len() > 0; {
			first, n := s.fate(next-1, sequenced), 1
			for n < rest.Len() && s.fate(next-1-n, sequenced) == first {
				n++
			}
			var part codec.Span
			part, rest = rest.Split(n)
			next -= n
			switch first {
			case waits:
				s.kept = append(s.kept, piece{part.Retain(), p.queued})
				continue
			case goes:
				sendWhole(link, part)
			case overtaken:
				u.dropped += uint64(n)
			}
			u.bytes -= part.Size()
		}
		p.span.Release()
	}
	clear(u.pieces[older:])
	u.pieces = append(u.pieces[:older], s.kept...)
	clear(s.kept)
	*s = selection{candidates: s.candidates[:0], rankBytes: s.rankBytes[:0], marginal: s.marginal[:0], kept: s.kept[:0]}
	selectionPool.Put(s)
}

type fate uint8

const (
	waits fate = iota
	goes
	overtaken // a sequenced message may not follow a newer one
)

func (s *selection) fate(i int, sequenced bool) fate {
	switch c := s.candidates[i]; {
	case c.chosen:
		return goes
	case sequenced && s.served[c.bucket]:
		return overtaken
	}
	return waits
}

func (s *selection) rank(pieces []piece) {
	for _, p := range slices.Backward(pieces) {
		for rest, i := p.span, p.span.Len()-1; i >= 0; i-- {
			var last codec.Span
			rest, last = rest.Split(i)
			c := candidate{size: int32(last.Size()), bucket: uint16(last.Sender(0) % senderBuckets)}
			c.rank = s.seen[c.bucket]
			s.seen[c.bucket]++
			if int(c.rank) == len(s.rankBytes) {
				s.rankBytes = append(s.rankBytes, 0)
			}
			s.rankBytes[c.rank] += int(c.size)
			s.candidates = append(s.candidates, c)
		}
	}
}

// choose marks what fits the budget, and returns the bucket whose turn is next.
func (s *selection) choose(budget int, turn uint16) uint16 {
	whole := int32(0)
	for int(whole) < len(s.rankBytes) && s.rankBytes[whole] <= budget {
		budget -= s.rankBytes[whole]
		whole++
	}
	for i := range s.candidates {
		if c := &s.candidates[i]; c.rank < whole {
			c.chosen, s.served[c.bucket] = true, true
		} else if c.rank == whole {
			s.marginal = append(s.marginal, c)
		}
	}
	slices.SortFunc(s.marginal, func(a, b *candidate) int {
		return cmp.Compare((a.bucket-turn)%senderBuckets, (b.bucket-turn)%senderBuckets)
	})
	for _, c := range s.marginal {
		if budget <= 0 {
			break
		}
		c.chosen, s.served[c.bucket], turn = true, true, c.bucket+1
		budget -= int(c.size)
	}
	return turn
}

package backpressure

import (
	"cmp"
	"slices"
	"sync"

	"github.com/tickrelay/tickrelay/codec"
)

const (
	// senderBuckets is the largest room. Senders that share a bucket share their turns.
	senderBuckets = 1024
	// maxWeighed bounds the work for a slow client: older ticks wait until the newer ones are gone.
	maxWeighed = 384
)

// candidate is a message that a slow link may be sent.
type candidate struct {
	size   int32
	rank   int32 // 0 for its sender's newest message
	bucket uint16
	chosen bool
}

// selection is the working memory of flushFreshest.
type selection struct {
	candidates []candidate // newest first
	rankBytes  []int
	marginal   []*candidate // of the first rank that does not fit whole
	kept       []piece
	seen       [senderBuckets]int32
	served     [senderBuckets]bool
}

var selectionPool = sync.Pool{New: func() any { return new(selection) }}

// flushFreshest sends each sender's newest message, then each one's second newest, and so on while the
// budget lasts. What is chosen goes out oldest first.
func (u *unreliableQueue) flushFreshest(link Link, budget int) {
	s := selectionPool.Get().(*selection)
	first := u.dropSequenced(u.firstWeighed())
	s.rank(u.pieces[first:])
	u.turn = s.choose(budget, u.turn)
	for _, p := range u.pieces[first:] {
		u.sendChosen(link, s, p)
	}
	clear(u.pieces[first:])
	u.pieces = append(u.pieces[:first], s.kept...)
	s.reset()
	selectionPool.Put(s)
}

// firstWeighed returns the first piece of the newest ticks that have maxWeighed messages.
func (u *unreliableQueue) firstWeighed() int {
	first, weighed := len(u.pieces), 0
	for first > 0 && (weighed < maxWeighed || u.pieces[first-1].queued == u.pieces[first].queued) {
		first--
		weighed += u.pieces[first].span.Len()
	}
	return first
}

// sendChosen splits the oldest piece that is left in the selection by the fate of its messages.
func (u *unreliableQueue) sendChosen(link Link, s *selection, p piece) {
	for rest := p.span; rest.Len() > 0; {
		outcome, count := s.takeAlike(rest.Len(), p.isSequenced())
		var part codec.Span
		part, rest = rest.Split(count)
		switch outcome {
		case waits:
			s.kept = append(s.kept, piece{part.Retain(), p.queued})
		case goes:
			sendWhole(link, part)
			u.bytes -= part.Size()
		case overtaken:
			u.dropped += uint64(count)
			u.bytes -= part.Size()
		}
	}
	p.span.Release()
}

type fate uint8

const (
	waits fate = iota
	goes
	overtaken // a sequenced message may not follow a newer one
)

func (s *selection) fateOfOldest(sequenced bool) fate {
	switch c := s.candidates[len(s.candidates)-1]; {
	case c.chosen:
		return goes
	case sequenced && s.served[c.bucket]:
		return overtaken
	}
	return waits
}

// takeAlike removes the oldest candidates that share a fate, up to most.
func (s *selection) takeAlike(most int, sequenced bool) (shared fate, count int) {
	shared = s.fateOfOldest(sequenced)
	for count < most && s.fateOfOldest(sequenced) == shared {
		s.candidates = s.candidates[:len(s.candidates)-1]
		count++
	}
	return shared, count
}

func (s *selection) reset() {
	clear(s.kept)
	*s = selection{candidates: s.candidates[:0], rankBytes: s.rankBytes[:0], marginal: s.marginal[:0], kept: s.kept[:0]}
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
		c := &s.candidates[i]
		if c.rank < whole {
			s.pick(c)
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
		s.pick(c)
		turn = c.bucket + 1
		budget -= int(c.size)
	}
	return turn
}

func (s *selection) pick(c *candidate) {
	c.chosen = true
	s.served[c.bucket] = true
}

package codec

// Span is a range of a run's entries, less at most one gap: the receiver's own entries. A Span is a
// plain value. Whoever keeps one calls Retain, and later Release.
type Span struct {
	run                      *Run
	from, gapFrom, gapTo, to uint16
}

// All returns a span of every entry. A run has at most 65,535.
func (r *Run) All() Span { return r.Without(r.Len(), r.Len()) }

// Without returns a span of every entry but those from index from up to index to.
func (r *Run) Without(from, to int) Span {
	return Span{r, 0, uint16(from), uint16(to), uint16(r.Len())}
}

// Retain adds a hold on the span's run, and returns the span.
func (s Span) Retain() Span {
	s.run.refs.Add(1)
	return s
}

// Release gives up a hold on the span's run.
func (s Span) Release() { s.run.Release() }

// Kind returns the kind of the span's run.
func (s Span) Kind() Kind { return s.run.kind }

// Tick returns the tick of the span's run.
func (s Span) Tick() uint64 { return s.run.tick }

// Head returns the bytes that precede the entries in a frame.
func (s Span) Head() []byte { return s.run.head[:s.run.headLen] }

// Len returns the number of entries.
func (s Span) Len() int { return int(s.gapFrom-s.from) + int(s.to-s.gapTo) }

// Size returns the bytes of the entries.
func (s Span) Size() int {
	before, after := s.Bytes()
	return len(before) + len(after)
}

// Bytes returns the entries before and after the gap.
func (s Span) Bytes() (before, after []byte) {
	r := s.run
	return r.data[r.offset(s.from):r.offset(s.gapFrom)], r.data[r.offset(s.gapTo):r.offset(s.to)]
}

// Place is the inverse of [Run.Without] and [Span.Split]: the span is the run's entries from index from up
// to index to, but for those from gapFrom up to gapTo.
func (plumbing) Place(s Span) (run *Run, from, gapFrom, gapTo, to int) {
	return s.run, int(s.from), int(s.gapFrom), int(s.gapTo), int(s.to)
}

func (s Span) position(i int) uint16 {
	at := s.from + uint16(i)
	if at >= s.gapFrom {
		at += s.gapTo - s.gapFrom
	}
	return at
}

// Sender returns who sent message i.
func (s Span) Sender(i int) MemberID { return s.run.index[s.position(i)].sender }

// StateID returns the name of state entry i.
func (s Span) StateID(i int) StateID {
	entry := s.run.index[s.position(i)]
	return StateID{entry.sender, entry.key}
}

// Split returns the first n entries, and the others.
func (s Span) Split(n int) (first, rest Span) {
	at := s.position(n)
	if at <= s.gapFrom {
		return Span{s.run, s.from, at, at, at}, Span{s.run, at, s.gapFrom, s.gapTo, s.to}
	}
	return Span{s.run, s.from, s.gapFrom, s.gapTo, at}, Span{s.run, at, s.to, s.to, s.to}
}

// Fit returns how many leading entries take at most size bytes.
func (s Span) Fit(size int) int {
	r := s.run
	from, to, count := s.from, s.gapFrom, 0
	if before := r.offset(to) - r.offset(from); before <= size {
		from, to, count, size = s.gapTo, s.to, int(to-from), size-before
	}
	limit := r.offset(from) + size
	low, high := int(from), int(to)
	for low < high {
		if mid := (low + high) / 2; int(r.index[mid].end) <= limit {
			low = mid + 1
		} else {
			high = mid
		}
	}
	return count + low - int(from)
}

package websock

import (
	"sync"
	"sync/atomic"
)

// blockSize is the step in which a backlog takes memory. With its header, a block fits 8 KiB.
const blockSize = 8<<10 - 32

type block struct {
	next       *block
	start, end int
	bytes      [blockSize]byte
}

// blocks are shared, so that an empty backlog holds none.
var blocks = sync.Pool{New: func() any { return new(block) }}

// backlog is the bytes that a socket has yet to take. Only size may be read without its owner's lock.
type backlog struct {
	first, last *block
	size        atomic.Int64
}

func (b *backlog) isEmpty() bool { return b.first == nil }

func (b *backlog) push(data []byte) {
	for len(data) > 0 {
		if b.last == nil || b.last.end == blockSize {
			b.addBlock()
		}
		copied := copy(b.last.bytes[b.last.end:], data)
		b.last.end += copied
		b.size.Add(int64(copied))
		data = data[copied:]
	}
}

func (b *backlog) addBlock() {
	added := blocks.Get().(*block)
	if b.last == nil {
		b.first = added
	} else {
		b.last.next = added
	}
	b.last = added
}

// front returns some of the oldest bytes, which a push leaves alone. The backlog must not be empty.
func (b *backlog) front() []byte { return b.first.bytes[b.first.start:b.first.end] }

// discard takes away at most what front returned.
func (b *backlog) discard(size int) {
	first := b.first
	first.start += size
	b.size.Add(-int64(size))
	if first.start < first.end {
		return
	}
	b.first = first.next
	if b.first == nil {
		b.last = nil
	}
	first.next, first.start, first.end = nil, 0, 0
	blocks.Put(first)
}

func (b *backlog) clear() {
	for !b.isEmpty() {
		b.discard(len(b.front()))
	}
}

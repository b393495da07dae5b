package ws

import (
	"sync"
	"time"

	"github.com/tickrelay/tickrelay/relay/internal/websock"
)

// chunkSize is the step in which a message is stored and charged. The first chunk is part of what any
// connection costs and is not charged, so that acknowledgements never wait for memory.
const chunkSize = websock.MaxPart

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// message is the one that a socket is reading. It charges each part before it allocates that.
type message struct {
	holding *holding
	chunks  []*[chunkSize]byte
	size    int
	charged int
	cost    int  // of its commands, once it has been parsed
	whole   bool // its last part is stored
	locked  bool // it has the holding's reading lock
}

// add stores a part, or reports that there is no memory for it.
func (m *message) add(part []byte, last bool) (stored bool) {
	if m.size+len(part) > len(m.chunks)*chunkSize {
		if !m.chargeUpTo(len(m.chunks) * chunkSize) {
			return false
		}
		m.chunks = append(m.chunks, chunks.Get().(*[chunkSize]byte))
	}
	for len(part) > 0 {
		copied := copy(m.chunks[m.size/chunkSize][m.size%chunkSize:], part)
		m.size += copied
		part = part[copied:]
	}
	m.whole = last
	return true
}

func (m *message) bytes() []byte {
	if len(m.chunks) == 1 {
		return m.chunks[0][:m.size]
	}
	joined := make([]byte, m.size)
	for i, chunk := range m.chunks {
		copy(joined[i*chunkSize:], chunk[:])
	}
	return joined
}

func (m *message) chargeUpTo(bytes int) (granted bool) {
	if bytes <= m.charged {
		return true
	}
	m.locked = m.locked || m.holding.reading.TryLock()
	granted = m.locked && m.holding.grow(time.Now(), bytes-m.charged)
	if granted {
		m.charged = bytes
	}
	return granted
}

// handOver charges the cost of the message's commands, which whoever takes them must give back.
func (m *message) handOver(cost int) (granted bool) {
	m.cost = cost
	granted = m.chargeUpTo(cost)
	if granted {
		m.charged -= cost
	}
	return granted
}

// release makes way for the next message.
func (m *message) release() {
	for _, chunk := range m.chunks {
		chunks.Put(chunk)
	}
	if m.locked {
		m.holding.adjust(time.Now(), -m.charged)
		m.holding.finish()
		m.holding.reading.Unlock()
	}
	*m = message{holding: m.holding}
}

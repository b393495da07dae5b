package relay

import (
	"sync"

	"github.com/tickrelay/tickrelay/relay/internal/meter"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
)

// path is the way to one client.
type path struct {
	transport.Path
	stream *transport.Stream // nil for UDP
}

func (p *path) same(other *path) bool { return p.Remote == other.Remote && p.stream == other.stream }

// output sends one goroutine's datagrams, in batches.
type output struct {
	server         *Server
	sender         transport.Sender
	to             *path
	buffer         []byte
	packets, bytes uint64
}

func (o *output) init(s *Server) { o.server, o.sender = s, s.listener.NewSender() }

// Buffer implements session.Output.
func (o *output) Buffer() []byte {
	o.buffer = o.sender.Buffer()
	return o.buffer
}

// Send implements session.Output.
func (o *output) Send(n int) {
	o.packets, o.bytes = o.packets+1, o.bytes+uint64(n)
	if o.server.config.Trace {
		o.server.trace("out", o.to, o.buffer[:n], "")
	}
	if o.to.stream != nil {
		o.to.stream.Deliver(o.buffer[:n])
	} else {
		o.sender.Send(&o.to.Path, n)
	}
}

func (o *output) flush(c *meter.Counters) {
	if o.packets > 0 {
		o.sender.Flush()
		c.PacketsOut.Add(o.packets)
		c.BytesOut.Add(o.bytes)
		o.packets, o.bytes = 0, 0
	}
}

// replies sends the datagrams that belong to no session.
type replies struct {
	mu     sync.Mutex
	to     path
	output output
}

func (s *Server) reply(to *path, datagram []byte) {
	r := &s.replies
	r.mu.Lock()
	defer r.mu.Unlock()
	r.to, r.output.to = *to, &r.to
	r.output.Send(len(append(r.output.Buffer(), datagram...)))
	r.output.flush(&s.counters)
}

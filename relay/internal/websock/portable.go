package websock

import (
	"crypto/tls"
	"net"
	"sync"
	"time"
)

// alertPatience is how long the last alert of TLS may wait for room in the socket.
const alertPatience = 100 * time.Millisecond

// portableLink serves any net.Conn. The goroutine in Serve reads, and another writes while there is a backlog.
type portableLink struct {
	conn net.Conn
	in   *input
	out  *output

	writing  bool // guarded by the output's lock
	writer   sync.WaitGroup
	runWrite func() // writeBacklog, bound once so that send does not allocate
}

func newPortableLink(conn net.Conn, in *input, out *output) *portableLink {
	l := &portableLink{conn: conn, in: in, out: out}
	l.runWrite = l.writeBacklog
	return l
}

func (l *portableLink) send(data []byte) {
	l.out.backlog.push(data)
	if !l.writing {
		l.writing = true
		l.writer.Add(1)
		go l.runWrite()
	}
}

func (l *portableLink) writeBacklog() {
	defer l.writer.Done()
	if l.writeAll() {
		l.out.tellDrained()
	}
}

func (l *portableLink) writeAll() (ok bool) {
	out := l.out
	out.mu.Lock()
	defer out.mu.Unlock()
	defer func() { l.writing = false }()
	for !out.backlog.isEmpty() {
		front := out.backlog.front()
		out.mu.Unlock()
		_, err := l.conn.Write(front)
		out.mu.Lock()
		if err != nil {
			out.fail()
			return false
		}
		out.advance(len(front))
	}
	return true
}

// interrupt leaves closing to release, since that may block.
func (l *portableLink) interrupt() {
	longAgo := time.Unix(1, 0)
	if l.conn.SetDeadline(longAgo) != nil {
		l.closeBelowTLS()
	}
}

func (l *portableLink) closeBelowTLS() {
	conn := l.conn
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	_ = conn.Close() // nobody is left to tell
}

func (l *portableLink) read() {
	buffer := readBuffers.Get().(*[MaxPart]byte)
	defer readBuffers.Put(buffer)
	for l.in.wantsMore() {
		n, err := l.conn.Read(buffer[:])
		l.in.consume(buffer[:n])
		if err != nil {
			l.in.noteEndOfStream()
		}
	}
}

func (l *portableLink) release() {
	impatience := time.AfterFunc(alertPatience, l.closeBelowTLS)
	defer impatience.Stop()
	_ = l.conn.Close() // nobody is left to tell
	l.writer.Wait()
}

package transport

import (
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tickrelay/tickrelay/internal/rawudp"
)

// faultySender puts fault, which sees each message once, in front of the system call.
func faultySender(l *fastListener, fault func(*rawudp.Message) error) Sender {
	s := l.NewSender().(*batchSender)
	write := s.write
	s.write = func(fd int, messages []rawudp.Message) (int, error) {
		if err := fault(&messages[0]); err != nil {
			return 0, err
		}
		return write(fd, messages[:1])
	}
	return s
}

func TestFailingMessagesAreSkippedAndCounted(t *testing.T) {
	for _, errno := range []error{unix.ENETUNREACH, unix.ECONNREFUSED, unix.ENOBUFS, unix.EAGAIN} {
		l := openFast(t)
		living, dead, calls := dial(t, l.Addr()), dial(t, l.Addr()), 0
		s := faultySender(l, func(m *rawudp.Message) error {
			if calls++; m.Remote == dead.path.Remote {
				return errno
			}
			return nil
		})
		for range 10 {
			queue(s, dead.path, sized(50, 50, 20)...)
			queue(s, living.path, sized(50, 50)...)
		}
		s.Flush()
		for range 10 {
			living.want(sized(50, 50)...)
		}
		if calls != 20 || l.SendErrors() != 30 || !l.segmenting.Load() {
			t.Errorf("%v: %d calls, %d errors, segmenting %v; want 20, 30, true", errno, calls, l.SendErrors(), l.segmenting.Load())
		}
	}
}

func TestSegmentationFailureLosesNothing(t *testing.T) {
	for errno, wantSegmented := range map[error]int{unix.EIO: 100, unix.EINVAL: 100, unix.EMSGSIZE: 110} {
		l := openFast(t)
		p, segmented := dial(t, l.Addr()), 0
		s := faultySender(l, func(m *rawudp.Message) error {
			if m.Segmented() {
				if segmented++; segmented >= 100 {
					return errno
				}
			}
			return nil
		})
		for range 110 {
			queue(s, p.path, sized(1200, 1200, 300)...)
			s.Flush()
			p.want(sized(1200, 1200, 300)...)
		}
		if segmented != wantSegmented || l.SendErrors() != 0 {
			t.Errorf("%v: %d segmented sends and %d errors, want %d and 0", errno, segmented, l.SendErrors(), wantSegmented)
		}
	}
}

func TestBadAddressHarmsNobodyElse(t *testing.T) {
	bothPaths(t, func(t *testing.T, o Options) {
		l := open(t, o)
		s, p := l.NewSender(), dial(t, l.Addr())
		queue(s, p.path, sized(9)...)
		queue(s, &Path{Remote: netip.MustParseAddrPort("127.0.0.1:0")}, sized(9, 9)...) // the kernel refuses port 0
		queue(s, p.path, sized(7)...)
		s.Flush()
		p.want(sized(9)[0], sized(7)[0])
		if n := l.SendErrors(); n != 2 {
			t.Errorf("%d send errors, want 2", n)
		}
		if fast, ok := l.(*fastListener); ok && !fast.segmenting.Load() {
			t.Error("segmentation was turned off")
		}
	})
}

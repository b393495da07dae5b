package ingress

import (
	"sync"
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/engine"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
)

const (
	// leastPacketRate is for many small messages, each sent at once.
	leastPacketRate = 4000
	// smallPacket is the size, on average, at which the two quotas run out together.
	smallPacket = 256
)

// uploadRates are what every session may send.
type uploadRates struct{ packets, bytes backpressure.Rate }

func newUploadRates(bytesPerSecond int) uploadRates {
	// Clients pace themselves to the upload rate. The margin is for their acknowledgements.
	margin := bytesPerSecond / 4
	return uploadRates{
		bytes:   engine.Bursting(bytesPerSecond + margin),
		packets: engine.Bursting(max(leastPacketRate, bytesPerSecond/smallPacket)),
	}
}

// Inlet is all that the ingress owns of a session: its receiving key, replay window and upload quota.
type Inlet struct {
	id                     uint64
	mu                     sync.Mutex
	opener                 session.Opener
	packetQuota, byteQuota backpressure.Quota

	// Session lies here, and not behind a pointer, to save each packet a step.
	Session engine.Session
}

// Init gives the inlet its key.
func (in *Inlet) Init(keys *session.Keys) {
	in.id = keys.ID
	in.opener.Init(keys, true)
}

// open decrypts a packet in place. One that is not authentic touches nothing, not even the quota.
func (in *Inlet) open(now time.Duration, datagram []byte, rates *uploadRates) (packet session.Packet, highest bool, dropped meter.Cause) {
	in.mu.Lock()
	defer in.mu.Unlock()
	packet, verdict := in.opener.Open(datagram)
	switch {
	case verdict == session.Replayed:
		return packet, false, meter.Replayed
	case verdict != session.Authentic:
		return packet, false, meter.Forged
	case !in.packetQuota.Take(now, rates.packets, 1) || !in.byteQuota.Take(now, rates.bytes, len(datagram)):
		return packet, false, meter.UploadQuota
	}
	return packet, in.opener.Highest(packet), meter.NotDropped
}

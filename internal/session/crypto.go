package session

import (
	"crypto/cipher"
	"encoding/binary"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/tickrelay/tickrelay/internal/prefetch"
)

// Keys are the outcome of a handshake, as one end sees it.
type Keys struct {
	ID            uint64
	Send, Receive [32]byte
	ResetToken    [resetTokenSize]byte
	PeerFeatures  Features
	Secret        uint32 // on the relay: random, and unknown to the client
}

type packetCipher struct {
	aead  cipher.AEAD
	nonce [chacha20poly1305.NonceSize]byte // a field, so that it does not escape on each packet
}

func newPacketCipher(key *[32]byte) packetCipher {
	aead, err := chacha20poly1305.New(key[:])
	if err != nil {
		panic(err) // the key has the right size
	}
	return packetCipher{aead: aead}
}

func (c *packetCipher) nonceOf(number uint64) []byte {
	binary.LittleEndian.PutUint64(c.nonce[4:], number)
	return c.nonce[:]
}

// seal encrypts packet in place and appends the tag.
func (c *packetCipher) seal(packet []byte, headerSize int, number uint64) []byte {
	return c.aead.Seal(packet[:headerSize], c.nonceOf(number), packet[headerSize:], packet[:headerSize])
}

// Packet is an authenticated packet that was not seen before.
type Packet struct {
	Body   []byte
	Number uint64
	Flags  byte
}

// Opener authenticates and decrypts one session's packets. On the relay it belongs to the ingress
// side, apart from the [Conn].
type Opener struct {
	cipher     packetCipher
	seen       window
	headerSize uint8
}

// Init readies the opener for packets from a client, or from a relay.
func (o *Opener) Init(keys *Keys, fromClient bool) {
	*o = Opener{cipher: newPacketCipher(&keys.Receive), headerSize: downHeaderSize}
	if fromClient {
		o.headerSize = upHeaderSize
	}
}

// Prefetch asks for the key.
func (o *Opener) Prefetch() { prefetch.Behind(o.cipher.aead) }

// ConnectionID returns the ID in a client's packet of at least [MinClientPacket] bytes.
func ConnectionID(datagram []byte) uint64 { return binary.LittleEndian.Uint64(datagram[1:]) }

// Verdict is the outcome of [Opener.Open].
type Verdict uint8

// The verdicts.
const (
	Authentic Verdict = iota
	Forged            // or damaged
	Replayed          // or too old to tell
)

// Open decrypts in place. Unless the packet is authentic, it changes nothing but the datagram.
func (o *Opener) Open(datagram []byte) (Packet, Verdict) {
	header := int(o.headerSize)
	if len(datagram) < header+tagSize || len(datagram) > MaxDatagram || datagram[0]&(FlagLong|flagKeyPhase) != 0 {
		return Packet{}, Forged
	}
	number := expand16(binary.LittleEndian.Uint16(datagram[header-2:]), o.seen.next)
	if int64(number) < 0 {
		return Packet{}, Forged
	}
	if !o.seen.fresh(number) {
		return Packet{}, Replayed
	}
	body, err := o.cipher.aead.Open(datagram[header:header], o.cipher.nonceOf(number), datagram[header:], datagram[:header])
	if err != nil {
		return Packet{}, Forged
	}
	o.seen.add(number)
	return Packet{Body: body, Number: number, Flags: datagram[0]}, Authentic
}

// Highest reports whether no authentic packet had a higher number.
func (o *Opener) Highest(p Packet) bool { return p.Number+1 == o.seen.next }

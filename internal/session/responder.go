package session

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"net/netip"
	"time"

	"github.com/flynn/noise"

	"github.com/tickrelay/tickrelay/codec"
)

// cookieLife is the least time for which a cookie is valid; the most is twice that.
const cookieLife = 10 * time.Second

// Hello is a client's first datagram, without its padding.
type Hello [helloCookieAt + cookieSize]byte

// ParseHello returns false for anything but a hello of some version.
func ParseHello(datagram []byte) (hello Hello, ok bool) {
	if len(datagram) < HelloSize || len(datagram) > MaxDatagram || string(datagram[:len(helloMagic)]) != helloMagic {
		return hello, false
	}
	return Hello(datagram), true
}

// Supported reports whether this relay speaks the hello's version.
func (h *Hello) Supported() bool { return binary.LittleEndian.Uint16(h[helloVersionAt:]) == Version }

// HelloKey is the Noise message of a hello, by which a repeated one is known. The ephemeral key alone
// would not do: a copy with altered params would take the place of the real hello.
type HelloKey [helloCookieAt - helloKeyAt]byte

// Key returns the hello's Noise message.
func (h *Hello) Key() HelloKey { return HelloKey(h[helloKeyAt:]) }

func (h *Hello) appendEcho(dst []byte, packetType byte) []byte {
	return append(append(dst, packetType), h[helloKeyAt:helloKeyAt+echoSize]...)
}

// AppendRefusal appends the cleartext answer that turns the hello down.
func (h *Hello) AppendRefusal(dst []byte, reason codec.Reason) []byte {
	const oldest, newest = Version, Version
	dst = binary.LittleEndian.AppendUint16(h.appendEcho(dst, TypeRefusal), oldest)
	return append(binary.LittleEndian.AppendUint16(dst, newest), reason...)
}

// Responder is the relay's side of every handshake. It is safe for concurrent use if its source of
// randomness is.
type Responder struct {
	static    noise.DHKey
	resetKey  [sha256.Size]byte
	cookieKey [sha256.Size]byte
	random    io.Reader
}

// NewResponder derives the relay's secrets from its private key. Nodes that share a key differ in
// identity, so that one cannot be made to reset another's sessions.
func NewResponder(private [KeySize]byte, identity string, random io.Reader) (*Responder, error) {
	r := &Responder{static: keyPair(private), random: random}
	r.resetKey = mac(private[:], []byte("tickrelay reset "+identity))
	_, err := io.ReadFull(random, r.cookieKey[:])
	return r, err
}

func mac(key, message []byte) (sum [sha256.Size]byte) {
	h := hmac.New(sha256.New, key)
	h.Write(message)
	h.Sum(sum[:0])
	return sum
}

// PublicKey returns the key that clients pin.
func (r *Responder) PublicKey() [KeySize]byte { return [KeySize]byte(r.static.Public) }

func (r *Responder) resetToken(id uint64) [resetTokenSize]byte {
	sum := mac(r.resetKey[:], binary.LittleEndian.AppendUint64(nil, id))
	return [resetTokenSize]byte(sum[:])
}

// AppendReset appends the answer to a packet of an unknown session. It is smaller than any such packet.
func (r *Responder) AppendReset(dst []byte, id uint64) []byte {
	token := r.resetToken(id)
	return append(append(dst, TypeReset), token[:]...)
}

func (r *Responder) cookie(period time.Duration, hello *Hello, from netip.AddrPort) []byte {
	message, _ := from.AppendBinary(binary.LittleEndian.AppendUint64(make([]byte, 0, 96), uint64(period)))
	sum := mac(r.cookieKey[:], append(message, hello[:helloCookieAt]...))
	return sum[:cookieSize]
}

// AppendRetry appends the answer that asks the client to prove its address.
func (r *Responder) AppendRetry(dst []byte, now time.Duration, hello *Hello, from netip.AddrPort) []byte {
	return append(hello.appendEcho(dst, TypeRetry), r.cookie(now/cookieLife, hello, from)...)
}

// HasCookie reports whether the hello proves that its sender receives at its address.
func (r *Responder) HasCookie(now time.Duration, hello *Hello, from netip.AddrPort) bool {
	got := hello[helloCookieAt:]
	return [cookieSize]byte(got) != [cookieSize]byte{} &&
		(hmac.Equal(got, r.cookie(now/cookieLife, hello, from)) || hmac.Equal(got, r.cookie(now/cookieLife-1, hello, from)))
}

func (r *Responder) read(hello *Hello) (*noise.HandshakeState, error) {
	ephemeral, err := drawKey(r.random)
	if err != nil {
		return nil, err
	}
	config := noiseConfig(curve{ephemeral: ephemeral})
	config.StaticKeypair = r.static
	state, err := noise.NewHandshakeState(config)
	if err == nil {
		_, _, _, err = state.ReadMessage(nil, hello[helloKeyAt:helloCookieAt])
	}
	return state, err
}

// Accept does the costly part of a handshake, and returns the welcome to send.
func (r *Responder) Accept(hello *Hello) (keys Keys, welcome []byte, err error) {
	if size := binary.LittleEndian.Uint16(hello[helloCookieAt-2:]); size < MaxDatagram {
		return keys, nil, codec.BadRequest.With("a client must take datagrams of %d bytes", MaxDatagram)
	}
	grant := make([]byte, idSize+4, grantSize)
	if _, err = io.ReadFull(r.random, grant); err != nil {
		return keys, nil, err
	}
	state, err := r.read(hello)
	if err != nil {
		return keys, nil, err
	}
	keys.ID, keys.Secret, grant = binary.LittleEndian.Uint64(grant), binary.LittleEndian.Uint32(grant[idSize:]), grant[:idSize]
	keys.PeerFeatures = featuresIn(hello[helloParamsAt:])
	keys.ResetToken = r.resetToken(keys.ID)
	welcome, receive, send, err := state.WriteMessage([]byte{TypeWelcome}, appendParams(append(grant, keys.ResetToken[:]...), OwnFeatures))
	if err != nil {
		return keys, nil, err
	}
	keys.Send, keys.Receive = send.UnsafeKey(), receive.UnsafeKey()
	return keys, welcome, nil
}

package session

import (
	"errors"
	"io"

	"github.com/cloudflare/circl/dh/x25519"
	"github.com/flynn/noise"
)

var errLowOrder = errors.New("the peer's key is of low order")

// curve is Noise's 25519 function for one handshake, whose ephemeral key is ready. [noise.DH25519] costs several
// times as much, and a relay that restarts has thousands of handshakes to make at once.
type curve struct{ ephemeral noise.DHKey }

func drawKey(random io.Reader) (noise.DHKey, error) {
	var private x25519.Key
	_, err := io.ReadFull(random, private[:])
	return keyPair(private), err
}

func keyPair(private x25519.Key) noise.DHKey {
	var public x25519.Key
	x25519.KeyGen(&public, &private)
	return noise.DHKey{Private: private[:], Public: public[:]}
}

func (c curve) GenerateKeypair(io.Reader) (noise.DHKey, error) { return c.ephemeral, nil }

func (curve) DH(private, public []byte) ([]byte, error) {
	var shared x25519.Key
	if !x25519.Shared(&shared, (*x25519.Key)(private), (*x25519.Key)(public)) {
		return nil, errLowOrder
	}
	return shared[:], nil
}

func (curve) DHLen() int     { return KeySize }
func (curve) DHName() string { return noise.DH25519.DHName() }

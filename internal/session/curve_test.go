package session

import (
	"crypto/rand"
	"testing"

	"github.com/flynn/noise"
)

func TestResponderAgreesWithNoisesOwnCurve(t *testing.T) {
	responder, _ := NewResponder([KeySize]byte{1}, "", rand.Reader)
	config := noiseConfig(curve{})
	config.CipherSuite = noise.NewCipherSuite(noise.DH25519, noise.CipherChaChaPoly, noise.HashSHA256)
	config.Initiator = true
	client, _ := noise.NewHandshakeState(config)
	message, _, _, _ := client.WriteMessage(nil, appendParams(nil, 0))
	var hello Hello
	copy(hello[helloKeyAt:], message)
	keys, welcome, err := responder.Accept(&hello)
	if err != nil {
		t.Fatal(err)
	}
	_, send, receive, err := client.ReadMessage(nil, welcome[1:])
	if err != nil {
		t.Fatal(err)
	}
	if send.UnsafeKey() != keys.Receive || receive.UnsafeKey() != keys.Send || [KeySize]byte(client.PeerStatic()) != responder.PublicKey() {
		t.Error("the two ends have different keys")
	}
	if _, again, _ := responder.Accept(&hello); [KeySize]byte(again[1:]) == [KeySize]byte(welcome[1:]) {
		t.Error("two handshakes share an ephemeral key")
	}
	clear(hello[helloKeyAt:helloParamsAt])
	if _, _, err := responder.Accept(&hello); err == nil {
		t.Error("took a key of low order")
	}
}

func BenchmarkHandshake(b *testing.B) {
	responder, _ := NewResponder([KeySize]byte{1}, "", rand.Reader)
	initiator, _ := NewInitiator(rand.Reader, OwnFeatures)
	hello, _ := ParseHello(initiator.Hello())
	for b.Loop() {
		if _, _, err := responder.Accept(&hello); err != nil {
			b.Fatal(err)
		}
	}
}

package cluster

import (
	"bytes"
	"crypto/ecdh"
	"crypto/rand"
	"testing"

	"github.com/tickrelay/tickrelay/internal/testkit/fixture"
)

func TestOnlyTheAddressedNodeOpensAnUnchangedEnvelope(t *testing.T) {
	newKey := func() *ecdh.PrivateKey { return fixture.Must(ecdh.X25519().GenerateKey(rand.Reader)) }
	sender, receiver := newKey(), newKey()
	out := fixture.Must(newChannel(sender, receiver.PublicKey().Bytes()))
	request := out.seal(&message{Step: stepOffer, data: []byte("room")}, nil)
	back, got, err := openRequest(receiver, request)
	if err != nil || got.Step != stepOffer || string(got.data) != "room" {
		t.Fatalf("got %+v, %v", got, err)
	}
	if _, _, err := openRequest(newKey(), request); err == nil {
		t.Error("a third node opened it")
	}
	for i := range request {
		changed := bytes.Clone(request)
		changed[i] ^= 1
		_, _, changedErr := openRequest(receiver, changed)
		if _, _, cutErr := openRequest(receiver, request[:i]); changedErr == nil || cutErr == nil {
			t.Errorf("it opened with byte %d changed, or cut there", i)
		}
	}

	answer := back.seal(&message{Ticket: "t"}, request)
	if _, err := out.open(answer, request); err != nil {
		t.Error(err)
	}
	if _, err := out.open(answer, out.seal(&message{Step: stepOffer}, nil)); err == nil {
		t.Error("the answer passed for that of another request")
	}
}

func FuzzMoveMessage(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x19{\"step\":\"offer\",\"size\":4}room"))
	f.Fuzz(func(t *testing.T, plain []byte) {
		if m, err := parseMessage(plain); err == nil && !bytes.HasSuffix(plain, m.data) {
			t.Errorf("its data is %q", m.data)
		}
	})
}

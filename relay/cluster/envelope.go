package cluster

import (
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/tickrelay/tickrelay/codec"
)

// An envelope is the sender's public key, a random nonce, and sealed with XChaCha20-Poly1305: the length of
// a message's JSON (u32), that JSON, and the message's data. Nodes of other releases read it during an upgrade.
const (
	publicKeySize = 32
	headerSize    = publicKeySize + chacha20poly1305.NonceSizeX
	lengthSize    = 4
	keyLabel      = "tickrelay move 1"
)

var errNotAuthentic = errors.New("the message is damaged, or not sealed for this node")

// step is what a request asks for. They come in this order.
type step string

const (
	stepPropose  step = "propose"  // Lease and Members. The answer has a Ticket
	stepOffer    step = "offer"    // Ticket, Size, Offset, ProofHash and data. The answer to the last part is the acceptance
	stepCommit   step = "commit"   // Code, Instance and Proof
	stepWithdraw step = "withdraw" // Ticket; in place of a commit
)

// message is any request or answer of a move. Only add to it.
type message struct {
	Step    step   `json:"step,omitempty"`
	Lease   string `json:"lease,omitempty"` // the sender's
	Members int    `json:"members,omitempty"`
	// Ticket is drawn by the receiver for one move, so that a recorded offer is of no use later.
	Ticket    string `json:"ticket,omitempty"`
	Size      int    `json:"size,omitempty"`
	Offset    int    `json:"offset,omitempty"`
	ProofHash []byte `json:"proof_hash,omitempty"`
	Code      string `json:"code,omitempty"`
	Instance  string `json:"instance,omitempty"`
	Proof     string `json:"proof,omitempty"`

	Refusal codec.Reason `json:"refusal,omitempty"`
	Detail  string       `json:"detail,omitempty"`

	data []byte
}

func hashProof(proof string) []byte {
	sum := sha256.Sum256([]byte(proof))
	return sum[:]
}

func parseMessage(plain []byte) (*message, error) {
	if len(plain) < lengthSize {
		return nil, errNotAuthentic
	}
	length, rest := binary.BigEndian.Uint32(plain), plain[lengthSize:]
	if uint64(length) > uint64(len(rest)) {
		return nil, errNotAuthentic
	}
	m := &message{data: rest[length:]}
	return m, json.Unmarshal(rest[:length], m)
}

// channel seals what this node says to one other, and opens what that one says. Each direction has its own
// key, which only the two can derive.
type channel struct {
	ours, theirs []byte // public keys
	out, in      cipher.AEAD
}

func newChannel(private *ecdh.PrivateKey, theirs []byte) (*channel, error) {
	public, err := ecdh.X25519().NewPublicKey(theirs)
	if err != nil {
		return nil, err
	}
	secret, err := private.ECDH(public)
	if err != nil {
		return nil, err
	}
	c := &channel{ours: private.PublicKey().Bytes(), theirs: public.Bytes()}
	if c.out, err = directionKey(secret, c.ours, c.theirs); err != nil {
		return nil, err
	}
	c.in, err = directionKey(secret, c.theirs, c.ours)
	return c, err
}

func directionKey(secret, from, to []byte) (cipher.AEAD, error) {
	key, err := hkdf.Key(sha256.New, secret, nil, keyLabel+string(from)+string(to), chacha20poly1305.KeySize)
	if err != nil {
		return nil, err
	}
	return chacha20poly1305.NewX(key)
}

// headerOf returns what an envelope begins with, which no other shares, or nil if it is too short.
func headerOf(envelope []byte) []byte {
	if len(envelope) < headerSize {
		return nil
	}
	return envelope[:headerSize]
}

// seal binds an answer to the envelope of its request. For a request that is nil.
func (c *channel) seal(m *message, request []byte) []byte {
	text, _ := json.Marshal(m) // strings, numbers and bytes always encode
	plain := slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(text))), text, m.data)
	nonce := make([]byte, chacha20poly1305.NonceSizeX)
	rand.Read(nonce)
	return c.out.Seal(slices.Concat(c.ours, nonce), nonce, plain, headerOf(request))
}

func (c *channel) open(envelope, request []byte) (*message, error) {
	header := headerOf(envelope)
	if header == nil || !slices.Equal(header[:publicKeySize], c.theirs) {
		return nil, errNotAuthentic
	}
	plain, err := c.in.Open(nil, header[publicKeySize:], envelope[headerSize:], headerOf(request))
	if err != nil {
		return nil, errNotAuthentic
	}
	return parseMessage(plain)
}

// openRequest takes an envelope from anyone. Whether its key is that of a node is for the caller to check.
func openRequest(private *ecdh.PrivateKey, envelope []byte) (*channel, *message, error) {
	if headerOf(envelope) == nil {
		return nil, nil, errNotAuthentic
	}
	c, err := newChannel(private, envelope[:publicKeySize])
	if err != nil {
		return nil, nil, errNotAuthentic
	}
	m, err := c.open(envelope, nil)
	return c, m, err
}

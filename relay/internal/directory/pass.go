package directory

import (
	"context"
	"encoding/base64"
	"io"
	"strings"

	"github.com/tickrelay/tickrelay/codec"
)

// A pass is its room's code and instance, and a secret, with this between them. The word of a move adds the proof.
// The secret begins with its issuer, and issuerEnd.
const (
	passSeparator = "."
	issuerEnd     = "~"
)

// Refusals of a pass.
var (
	ErrNoStream = codec.SeatNotFound.With("the pass is wrong or outdated, or its seat is lost")
	errLeaving  = codec.TryAgain.With("the relay is shutting down, and the room may come back with its next start")
)

// Pass is what a client shows to carry on in its seat.
type Pass struct {
	Text                  string // without the proof
	Issuer                string
	code, instance, proof string
}

// NewPass returns a secret that leads to this very room, on whichever node.
func (e *Entry) NewPass(issuer string, random io.Reader) string {
	info := &e.Facts().Info
	secret := base64.RawURLEncoding.EncodeToString(randomBytes(random, secretBytes))
	return strings.Join([]string{info.Code, info.Instance, issuer + issuerEnd + secret}, passSeparator)
}

// WithProof returns a pass that also shows that the room's last node has let go of it.
func WithProof(pass, proof string) string {
	if proof == "" {
		return pass
	}
	return pass + passSeparator + proof
}

// ParsePass reports false for text that no relay has issued.
func ParsePass(text string) (pass Pass, ok bool) {
	const maxPass, withoutProof = 128, 3
	parts := append(strings.SplitN(text, passSeparator, withoutProof+1), "")
	if len(text) > maxPass || len(parts) <= withoutProof || len(parts[0]) != codeLength || strings.Trim(parts[0], codeAlphabet) != "" {
		return Pass{}, false
	}
	pass = Pass{Text: strings.Join(parts[:withoutProof], passSeparator), code: parts[0], instance: parts[1], proof: parts[withoutProof]}
	pass.Issuer, _, _ = strings.Cut(parts[2], issuerEnd)
	return pass, true
}

// roomOfPass charges no guess and asks for no claim: whoever has a seat there is no newcomer.
func (d *Local) roomOfPass(pass Pass) *Entry {
	d.lock()
	defer d.mu.Unlock()
	if e := d.byCode[pass.code]; e != nil && e.listed.Info.Instance == pass.instance {
		return e
	}
	return nil
}

// FindPass implements [Directory].
func (d *Local) FindPass(_ context.Context, pass Pass) (*Entry, error) {
	switch e := d.roomOfPass(pass); {
	case e != nil:
		return e, nil
	case d.config.Draining():
		return nil, errLeaving
	}
	return nil, ErrNoStream
}

// FindPass implements [Directory].
func (c *Clustered) FindPass(ctx context.Context, pass Pass) (*Entry, error) {
	if e := c.local.roomOfPass(pass); e != nil {
		return e, nil
	}
	node, err := c.cluster.FindPass(ctx, pass.code, pass.instance, pass.proof)
	switch {
	case err != nil:
		return nil, codec.TryAgain.With("the node cannot ask the cluster where the room is")
	case node != nil:
		return nil, &Elsewhere{Node: *node}
	}
	return c.local.FindPass(ctx, pass)
}

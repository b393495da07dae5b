package auth

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/golang-jwt/jwt/v5"
)

// Algorithm is how a key signs.
type Algorithm string

// The algorithms. With EdDSA a relay holds only the public key, and so cannot make tokens.
const (
	EdDSA Algorithm = "EdDSA"
	HS256 Algorithm = "HS256"
)

const (
	// secretLabel keeps a file that is public, or meant for something else, from serving as a secret.
	secretLabel = "HS256:"
	minSecret   = 32 // the size of the hash
	maxKeyFile  = 4096
)

// Key checks tokens of one algorithm, and signs them unless it is a public key.
type Key struct {
	method          jwt.SigningMethod
	signs, verifies any
}

// Format prints no part of the key, so that logging one leaks nothing.
func (Key) Format(state fmt.State, _ rune) { _, _ = io.WriteString(state, "token key") }

// GenerateKey returns the contents of new key files. For HS256 there is no public one.
func GenerateKey(algorithm Algorithm) (private, public []byte, err error) {
	if algorithm == HS256 {
		return []byte(secretLabel + rand.Text() + rand.Text() + "\n"), nil, nil
	}
	if algorithm != EdDSA {
		return nil, nil, fmt.Errorf("unknown algorithm %q (use EdDSA or HS256)", algorithm)
	}
	publicKey, privateKey, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, nil, err
	}
	private, badPrivate := x509.MarshalPKCS8PrivateKey(privateKey)
	public, badPublic := x509.MarshalPKIXPublicKey(publicKey)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
		pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}), errors.Join(badPrivate, badPublic)
}

// ParseKey reads an Ed25519 key in PEM, private or public, or "HS256:" and then a secret of at least 32 bytes.
func ParseKey(text []byte) (*Key, error) {
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	if secret, labelled := bytes.CutPrefix(text, []byte(secretLabel)); labelled {
		if secret = bytes.Clone(bytes.TrimSpace(secret)); len(secret) >= minSecret {
			return &Key{jwt.SigningMethodHS256, secret, secret}, nil
		}
		return nil, fmt.Errorf("an HS256 secret has at least %d bytes", minSecret)
	}
	if private, err := jwt.ParseEdPrivateKeyFromPEM(text); err == nil {
		return &Key{jwt.SigningMethodEdDSA, private, private.(ed25519.PrivateKey).Public()}, nil
	}
	if public, err := jwt.ParseEdPublicKeyFromPEM(text); err == nil {
		return &Key{jwt.SigningMethodEdDSA, nil, public}, nil
	}
	return nil, errors.New(`want an Ed25519 key in PEM, or "HS256:" and a secret (tickrelay keygen makes either)`)
}

// LoadKey is [ParseKey] for a file of up to 4 KiB.
func LoadKey(path string) (*Key, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxKeyFile+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxKeyFile {
		return nil, fmt.Errorf("%s: a key file has at most %d bytes", path, maxKeyFile)
	}
	key, err := ParseKey(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

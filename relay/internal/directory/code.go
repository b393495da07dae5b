package directory

import (
	"io"
	"strings"
	"unicode"
)

const (
	// codeAlphabet leaves out one or both of each look-alike pair: 0 O Q, 1 I L, 2 Z, 5 S, 8 B, U V.
	codeAlphabet = "234679ACDEFGHJKMNPRTUWXY"
	codeLength   = 7
)

func randomBytes(random io.Reader, n int) []byte {
	b := make([]byte, n)
	if _, err := io.ReadFull(random, b); err != nil {
		panic(err) // crypto/rand never fails
	}
	return b
}

// NewCode returns a random room code.
func NewCode(random io.Reader) string {
	const unbiased = byte(256 - 256%len(codeAlphabet)) // bytes from here on would favour the first letters
	code := make([]byte, 0, codeLength)
	for len(code) < codeLength {
		for _, b := range randomBytes(random, codeLength-len(code)) {
			if b < unbiased {
				code = append(code, codeAlphabet[int(b)%len(codeAlphabet)])
			}
		}
	}
	return string(code)
}

// normalizeCode forgives case, spaces and dashes.
func normalizeCode(typed string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.Is(unicode.Dash, r) {
			return -1
		}
		return unicode.ToUpper(r)
	}, typed)
}

// Package flagvalue parses the values that several commands take: sizes, addresses and link conditions.
package flagvalue

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// ByteSize is a flag such as 4096, 64KiB or 1.5MB.
type ByteSize int

// UnmarshalText refuses commas, which are decimal in some countries and group digits in others.
func (s *ByteSize) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(string(text))
	if err != nil || size > math.MaxInt || strings.Contains(string(text), ",") {
		return fmt.Errorf("expected a size such as 4096, 64KiB or 1.5MiB but got %q", text)
	}
	*s = ByteSize(size)
	return nil
}

// String is exact: it uses the largest unit that divides the size.
func (s ByteSize) String() string {
	unit := ""
	for _, larger := range []string{"KiB", "MiB", "GiB"} {
		if s == 0 || s%1024 != 0 {
			break
		}
		s, unit = s/1024, larger
	}
	return strconv.Itoa(int(s)) + unit
}

// WithSizeUnits rewrites each number in text as a size.
func WithSizeUnits(text string) string {
	return regexp.MustCompile(`\d+`).ReplaceAllStringFunc(text, func(digits string) string {
		size, _ := strconv.Atoi(digits) // it was printed from an int
		return ByteSize(size).String()
	})
}

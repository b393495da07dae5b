package main

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// byteSize is a flag such as 4096, 64KiB or 1.5MB.
type byteSize int

// UnmarshalText refuses commas, which are decimal in some countries and group digits in others.
func (s *byteSize) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(string(text))
	if err != nil || size > math.MaxInt || strings.Contains(string(text), ",") {
		return fmt.Errorf("expected a size such as 4096, 64KiB or 1.5MiB but got %q", text)
	}
	*s = byteSize(size)
	return nil
}

// String is exact: it uses the largest unit that divides the size.
func (s byteSize) String() string {
	unit := ""
	for _, larger := range []string{"KiB", "MiB", "GiB"} {
		if s == 0 || s%1024 != 0 {
			break
		}
		s, unit = s/1024, larger
	}
	return strconv.Itoa(int(s)) + unit
}

// withSizeUnits rewrites each number in text as a size.
func withSizeUnits(text string) string {
	return regexp.MustCompile(`\d+`).ReplaceAllStringFunc(text, func(digits string) string {
		size, _ := strconv.Atoi(digits) // it was printed from an int
		return byteSize(size).String()
	})
}

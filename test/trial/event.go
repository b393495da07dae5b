//go:build linux

package main

import (
	"fmt"
	"strconv"
	"strings"
)

// rejoined is the text of a "joined" that has reclaimed a seat.
const rejoined = "rejoined"

// event is something that a member saw or did. One in another process reports it as a line of these
// fields, in this order. Besides the clients' own types there are "wrote", "sent", "stopped" and "refused".
type event struct {
	at                  int64 // Unix microseconds
	kind                string
	member, origin, key uint32 // a message's channel is its key
	text                []byte // the data, or the reason
}

func (e event) String() string {
	return fmt.Sprintf("%d %s %d %d %d %s", e.at, e.kind, e.member, e.origin, e.key, e.text)
}

func parseEvent(line string) (event, error) {
	fields := strings.SplitN(line, " ", 6)
	if len(fields) < 6 {
		return event{}, fmt.Errorf("a short report: %.80q", line)
	}
	e := event{kind: fields[1], text: []byte(fields[5])}
	var err error
	if e.at, err = strconv.ParseInt(fields[0], 10, 64); err != nil {
		return e, err
	}
	for i, field := range []*uint32{&e.member, &e.origin, &e.key} {
		number, err := strconv.ParseUint(fields[2+i], 10, 32)
		if err != nil {
			return e, err
		}
		*field = uint32(number)
	}
	return e, nil
}

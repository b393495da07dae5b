package gopuppet

import (
	"encoding/base64"
	"strconv"
	"strings"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

// command is the words of a line. It panics on a malformed one, which is a fault of the test.
type command []string

func (c command) text(i int) string {
	if i >= len(c) || c[i] == "-" {
		return ""
	}
	return c[i]
}

func (c command) number(i int) int {
	if c.text(i) == "" {
		return 0
	}
	n, err := strconv.Atoi(c[i])
	if err != nil {
		panic(err)
	}
	return n
}

func (c command) data(i int) []byte {
	data, err := base64.StdEncoding.DecodeString(c.text(i))
	if err != nil {
		panic(err)
	}
	return data
}

func (c command) pairs(i int) codec.Properties {
	if c.text(i) == "" {
		return nil
	}
	properties := codec.Properties{}
	for pair := range strings.SplitSeq(c[i], ",") {
		key, value, _ := strings.Cut(pair, "=")
		properties[key] = value
	}
	return properties
}

func (c command) flag(i int) bool             { return c.number(i) != 0 }
func (c command) member(i int) codec.MemberID { return codec.MemberID(c.number(i)) }
func (c command) group(i int) codec.Group     { return codec.Group(c.number(i)) }

func (c command) duration(i int) time.Duration {
	return time.Duration(c.number(i)) * time.Millisecond
}

// stateID takes two words.
func (c command) stateID(i int) codec.StateID {
	return codec.StateID{Origin: c.member(i), Key: uint32(c.number(i + 1))}
}

func (c command) stateIDs() (ids []codec.StateID) {
	for i := 1; i < len(c); i += 2 {
		ids = append(ids, c.stateID(i))
	}
	return ids
}

func (c command) message() codec.Message {
	const firstMember = 7
	target := codec.Target{Audience: codec.Audience(c.number(4)), Group: c.group(5)}
	for i := firstMember; i < len(c); i++ {
		target.Members = append(target.Members, c.member(i))
	}
	return codec.Message{Mode: codec.Mode(c.number(1)), Channel: uint8(c.number(2)), Data: c.data(3), To: target, Urgent: c.flag(6)}
}

func (c command) stateOptions() *codec.StateOptions {
	const firstOption = 4
	if len(c) <= firstOption {
		return nil
	}
	return &codec.StateOptions{Group: c.group(4), Keep: c.flag(5), Claimable: c.flag(6), HostOwned: c.flag(7)}
}

func (c command) roomChange() codec.RoomChange {
	if capacity := c.number(2); capacity != 0 {
		return codec.RoomChange{Capacity: &capacity}
	}
	return codec.RoomChange{Locked: new(c.flag(1))}
}

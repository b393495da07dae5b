package gopuppet

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
)

// line joins words, with a dash for an empty one.
func line(words ...any) string {
	texts := make([]string, len(words))
	for i, word := range words {
		texts[i] = cmp.Or(fmt.Sprint(word), "-")
	}
	return strings.Join(texts, " ")
}

func digit(flag bool) int {
	if flag {
		return 1
	}
	return 0
}

func mark(rejoined bool) string {
	if rejoined {
		return " rejoined"
	}
	return ""
}

// outcome is "ok", or the reason of the error.
func outcome(err error) string {
	if err == nil {
		return "ok"
	}
	if refusal, ok := errors.AsType[*codec.Error](err); ok {
		return string(refusal.Reason)
	}
	if reason, ok := errors.AsType[codec.Reason](err); ok {
		return string(reason)
	}
	return err.Error()
}

func describeProperties(properties codec.Properties) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		pairs = append(pairs, key+"="+properties[key])
	}
	return strings.Join(pairs, ",")
}

func describeEvent(e client.Event) string {
	data := base64.StdEncoding.EncodeToString(e.Data)
	reason := string(e.Reason)
	switch e.Type {
	case client.Message:
		return line(e.Type, e.From, int(e.Mode), e.Channel, data)
	case client.State:
		return line(e.Type, e.ID.Origin, e.ID.Key, e.From, data)
	case client.StateRemoved:
		return line("removed", e.ID.Origin, e.ID.Key, digit(e.Hidden))
	case client.Connected:
		return line(e.Type, e.User)
	case client.Joined:
		return line(e.Type, e.From, e.Host) + mark(e.Rejoined)
	case client.Left:
		return line(e.Type, reason, e.Detail)
	case client.MemberJoined:
		return line(e.Type, e.From, e.Name, describeProperties(e.Properties))
	case client.MemberLeft:
		return line(e.Type, e.From, reason)
	case client.MemberAway, client.MemberBack:
		return line(e.Type, e.From) + mark(e.Rejoined)
	case client.MemberChanged, client.RoomChanged:
		return line(e.Type, e.From, describeProperties(e.Properties))
	case client.HostChanged:
		return line(e.Type, e.Host)
	case client.Notice:
		if e.From != 0 {
			return line(e.Type, reason, e.ID.Origin, e.ID.Key, e.From)
		}
		return line(e.Type, reason, e.ID.Origin, e.ID.Key)
	case client.Closed:
		return line(e.Type, reason)
	}
	return line(e.Type)
}

func describeRoom(room client.Room) string {
	if room.Self == 0 {
		return "-"
	}
	text := line(room.Name, room.Self, room.Host, room.Capacity, digit(room.Locked), "["+describeProperties(room.Properties)+"]")
	for _, member := range room.Roster {
		text += fmt.Sprintf(" %d:%s[%s]", member.ID, member.Name, describeProperties(member.Properties))
	}
	return text
}

func describeSeating(room client.Room) string {
	if room.Self == 0 {
		return "-"
	}
	groups := fmt.Sprint(slices.Sorted(slices.Values(room.Groups)))
	return line(digit(room.PinnedHost), room.SeatTimeoutMillis, strings.ReplaceAll(groups, " ", ","))
}

func describePage(rooms []codec.RoomInfo, cursor string) (text string) {
	for _, room := range rooms {
		text += fmt.Sprintf("%s/%d;", room.Name, room.Members)
	}
	return text + cursor
}

func describeReadings(c *client.Client) string {
	const sendRate = 0 // the Go client does not tell
	clock := c.Clock()
	stats := c.Stats()
	_, nextSendTick := c.NextSend()
	return line(clock.Time.Microseconds(), clock.Tick, nextSendTick, stats.RTT.Microseconds(), stats.BytesSent, stats.Resends,
		stats.SendQueue, sendRate, stats.Dropped, c.Limits().Reliable)
}

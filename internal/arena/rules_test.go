package arena_test

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/client/typed"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/arena"
)

// The page's test reads the same file.
type cases struct {
	Names   map[string]any
	Members []struct {
		ID    codec.MemberID
		X, Y  float64
		Color string
	}
	Steps []struct {
		X, Y, DX, DY float64
		MS           int
		Wire         string
	}
	Blends []struct {
		From, To, T, X float64
		Moving         bool
	}
	BadPoses, BadChats []string
	Chat               struct{ Text, Wire string }
	Gems               map[string]string
	Counts             map[string]int
}

func TestTheSharedCases(t *testing.T) {
	var c cases
	file, err := os.ReadFile("testdata/rules.json")
	if err == nil {
		err = json.Unmarshal(file, &c)
	}
	if err != nil {
		t.Fatal(err)
	}
	want := func(what, got, want any) {
		t.Helper()
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%v: got %v, want %v", what, got, want)
		}
	}
	wire := func(data []byte, err error) string {
		want("encoding", err, nil)
		return hex.EncodeToString(data)
	}
	bytesOf := func(text string) []byte {
		data, err := hex.DecodeString(text)
		want(text, err, nil)
		return data
	}

	want("names", map[string]any{
		"game": arena.Game, "version": arena.Version, "room": arena.Room, "poseKey": arena.PoseKey, "chatChannel": arena.ChatChannel,
		"score": arena.ScoreProperty, "gems": strings.Join(arena.GemProperties[:], " "), "maxChat": arena.MaxChat,
		"sendIntervalMs": arena.SendInterval.Milliseconds(),
	}, c.Names)
	for _, m := range c.Members {
		color := arena.Color(m.ID)
		want(m, arena.Spawn(m.ID).Point(), arena.Point{X: m.X, Y: m.Y})
		want(m, fmt.Sprintf("#%02x%02x%02x", color.R, color.G, color.B), m.Color)
	}
	for _, s := range c.Steps {
		want(s, wire(typed.Encode(arena.Pose{X: s.X, Y: s.Y}.Step(s.DX, s.DY, time.Duration(s.MS)*time.Millisecond))), s.Wire)
		pose, _ := typed.Decode[arena.Pose](bytesOf(s.Wire))
		want(s, wire(typed.Encode(pose)), s.Wire)
	}
	for _, b := range c.Blends {
		want(b, arena.Blend(arena.Pose{X: b.From}, arena.Pose{X: b.To, Moving: b.Moving}, b.T).X, b.X)
	}
	for _, bad := range c.BadPoses {
		_, err := typed.Decode[arena.Pose](bytesOf(bad))
		want("pose "+bad+" is refused", err != nil, true)
	}
	want("chat", wire(typed.Encode(arena.Chat{Text: c.Chat.Text})), c.Chat.Wire)
	for _, bad := range c.BadChats {
		_, err := typed.Decode[arena.Chat](bytesOf(bad))
		want("chat "+bad+" is refused", err != nil, true)
	}
	for value, outcome := range c.Gems {
		gem, ok := arena.ParseGem(value)
		want(value, ok, outcome != "none")
		want(value, ok && arena.Pose{X: 100, Y: 100}.Touches(gem), outcome == "touched")
	}
	for value, count := range c.Counts {
		want(value, arena.ParseCount(value), count)
	}
}

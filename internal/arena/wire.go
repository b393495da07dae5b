package arena

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tickrelay/tickrelay/codec"
)

// Where the game's data lives in a room.
const (
	Game    = "arena"
	Version = "1"
	Room    = "arena"

	PoseKey       = 0       // a member's state key, which holds a Pose
	ChatChannel   = 1       // carries Chat, ordered
	ScoreProperty = "score" // of a member: the gems that it has won

	SendInterval = 50 * time.Millisecond // between poses
	MaxChat      = 120                   // characters
)

// GemProperties are the room's properties that each hold a gem's place, as "x,y". To take a gem is to move
// it by compare-and-swap, so one player wins.
var GemProperties = [...]string{"gem0", "gem1", "gem2", "gem3", "gem4", "gem5", "gem6", "gem7"}

// Validate refuses a pose outside the world, and so NaN too.
func (p Pose) Validate() error {
	if p.X >= 0 && p.X <= Width && p.Y >= 0 && p.Y <= Height && p.Heading >= 0 && p.Heading < 360 {
		return nil
	}
	return errors.New("a pose is outside the world")
}

// EncodeMsgpack rounds the place to whole units, which take a third of the bytes.
func (p Pose) EncodeMsgpack(e *msgpack.Encoder) error {
	return e.Encode(struct {
		X       int  `msgpack:"x"`
		Y       int  `msgpack:"y"`
		Heading int  `msgpack:"h"`
		Moving  bool `msgpack:"m"`
	}{int(math.Round(p.X)), int(math.Round(p.Y)), p.Heading, p.Moving})
}

// Chat is a line that a player says.
type Chat struct {
	Text string `msgpack:"text"`
}

// Validate refuses an empty or overlong line.
func (c Chat) Validate() error {
	if c.Text == "" || utf8.RuneCountInString(c.Text) > MaxChat {
		return fmt.Errorf("a chat line has 1 to %d characters", MaxChat)
	}
	return nil
}

// RoomOptions returns the options of a new room, which scatter its gems.
func RoomOptions() codec.RoomOptions {
	gems := codec.Properties{}
	for _, key := range GemProperties {
		gems[key] = RandomGem()
	}
	return codec.RoomOptions{Properties: gems}
}

// RandomGem returns a new value for a gem's property.
func RandomGem() string {
	const margin = 60
	return fmt.Sprintf("%d,%d", margin+rand.IntN(Width-2*margin), margin+rand.IntN(Height-2*margin))
}

var gemPattern = regexp.MustCompile(`^(\d{1,4}),(\d{1,4})$`)

// ParseGem returns the place in a gem's property, or false if it holds none.
func ParseGem(value string) (Point, bool) {
	match := gemPattern.FindStringSubmatch(value)
	if match == nil {
		return Point{}, false
	}
	x, y := ParseCount(match[1]), ParseCount(match[2])
	return Point{float64(x), float64(y)}, x <= Width && y <= Height
}

// ParseCount returns the number in a property, such as a score. Anything but one to six digits counts as 0.
func ParseCount(value string) int {
	count, err := strconv.ParseUint(value, 10, 32)
	if err != nil || len(value) > 6 {
		return 0
	}
	return int(count)
}

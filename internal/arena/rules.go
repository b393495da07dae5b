// Package arena holds the rules and the wire formats of the example game, which the desktop game and the
// demo's bots share. examples/arena/web/src/rules.ts is the same for the page, and testdata/rules.json
// holds both to the same results.
package arena

import (
	"image/color"
	"math"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

// Lengths are in world units: one is a pixel at normal size.
const (
	Width        = 2000
	Height       = 1300
	PlayerRadius = 16
	GemRadius    = 12
	speed        = 260 // a second

	// maxStep keeps a player from leaping after a frame that stalled.
	maxStep = 250 * time.Millisecond
)

// Point is a place in the world.
type Point struct{ X, Y float64 }

// Distance returns how far away q is.
func (p Point) Distance(q Point) float64 { return math.Hypot(q.X-p.X, q.Y-p.Y) }

// Pose is a player's state value.
type Pose struct {
	X       float64 `msgpack:"x"`
	Y       float64 `msgpack:"y"`
	Heading int     `msgpack:"h"` // degrees clockwise from the right
	Moving  bool    `msgpack:"m"`
}

// Point returns where the player is.
func (p Pose) Point() Point { return Point{p.X, p.Y} }

// Spawn returns where a member begins: on a spiral round the centre, so that the first players see each other.
func Spawn(id codec.MemberID) Pose {
	turn := float64(id % 36)
	radius, angle := 50*math.Sqrt(turn), 2.4*turn
	return Pose{X: math.Round(Width/2 + radius*math.Cos(angle)), Y: math.Round(Height/2 + radius*math.Sin(angle)), Heading: 90}
}

// Step moves the player at full speed in a direction, or with 0, 0 stops it.
func (p Pose) Step(dx, dy float64, elapsed time.Duration) Pose {
	if p.Moving = dx != 0 || dy != 0; !p.Moving {
		return p
	}
	scale := speed * min(elapsed, maxStep).Seconds() / math.Hypot(dx, dy)
	p.Heading = (int(math.Round(math.Atan2(dy, dx)*180/math.Pi)) + 360) % 360
	return p.movedBy(dx*scale, dy*scale)
}

func (p Pose) movedBy(dx, dy float64) Pose {
	p.X = min(max(p.X+dx, PlayerRadius), Width-PlayerRadius)
	p.Y = min(max(p.Y+dy, PlayerRadius), Height-PlayerRadius)
	return p
}

// Blend returns the pose at share t of the way from a to b. Only a moving player is reckoned beyond b.
func Blend(a, b Pose, t float64) Pose {
	if t > 1 && !b.Moving {
		return b
	}
	return b.movedBy((b.X-a.X)*(t-1), (b.Y-a.Y)*(t-1))
}

// Touches reports whether the player may take the gem.
func (p Pose) Touches(gem Point) bool { return p.Point().Distance(gem) <= PlayerRadius+GemRadius }

var palette = [...]uint32{0xf472b6, 0x38bdf8, 0xfb7185, 0x4ade80, 0xc084fc, 0xfb923c, 0x2dd4bf, 0x818cf8, 0xa3e635, 0xe879f9}

// Color returns a member's colour, which is the same for everyone.
func Color(id codec.MemberID) color.NRGBA {
	rgb := palette[int(id)%len(palette)]
	return color.NRGBA{R: uint8(rgb >> 16), G: uint8(rgb >> 8), B: uint8(rgb), A: 0xff}
}

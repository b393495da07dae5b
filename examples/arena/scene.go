package main

import (
	"image"
	"image/color"
	"maps"
	"math"
	"slices"
	"time"

	"gioui.org/f32"
	"gioui.org/layout"
	"gioui.org/op"
	"gioui.org/op/clip"
	"gioui.org/op/paint"
	"gioui.org/unit"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/arena"
)

// camera trails the player.
type camera struct {
	centre arena.Point
	placed bool
}

func (c *camera) follow(target arena.Point, elapsed time.Duration) {
	share := 1 - math.Exp(-8*elapsed.Seconds())
	if !c.placed {
		share, c.placed = 1, true
	}
	c.centre.X += (target.X - c.centre.X) * share
	c.centre.Y += (target.Y - c.centre.Y) * share
}

// look makes a unit of drawing a world unit, and returns a context for that and a test of what is in view.
func (c camera) look(gtx layout.Context) (layout.Context, op.TransformStack, func(arena.Point) bool) {
	scale := gtx.Metric.PxPerDp
	half := layout.FPt(gtx.Constraints.Max).Div(2 * scale)
	corner := f32.Pt(float32(c.centre.X), float32(c.centre.Y)).Sub(half).Mul(scale).Round() // whole pixels keep the grid sharp
	stack := op.Affine(f32.NewAffine2D(scale, 0, float32(-corner.X), 0, scale, float32(-corner.Y))).Push(gtx.Ops)
	gtx.Metric, gtx.Constraints = unit.Metric{PxPerDp: 1, PxPerSp: 1}, layout.Constraints{Max: image.Pt(220, 60)}
	return gtx, stack, func(p arena.Point) bool {
		const margin = 110
		return math.Abs(p.X-c.centre.X) < float64(half.X)+margin && math.Abs(p.Y-c.centre.Y) < float64(half.Y)+margin
	}
}

func drawWorld(gtx layout.Context, w *world, view camera) {
	gtx, stack, inView := view.look(gtx)
	defer stack.Pop()
	drawFloor(gtx.Ops)
	for _, key := range arena.GemProperties {
		if place, ok := arena.ParseGem(w.gems[key]); ok && inView(place) {
			drawGem(gtx, place)
		}
		b := w.bursts[key]
		if age := max(0, float64(gtx.Now.Sub(b.began))/float64(burstTime)); age < 1 {
			ring(gtx.Ops, b.place, int(14+50*age), 4, faded(b.color, 1-age))
		}
	}
	var shown []*player
	for _, id := range slices.Sorted(maps.Keys(w.players)) {
		if p := w.players[id]; p != w.me && p.placed && inView(p.pose.Point()) {
			shown = append(shown, p)
		}
	}
	shown = append(shown, w.me)
	for _, p := range shown {
		drawBody(gtx.Ops, p.pose, arena.Color(p.id), p.away)
	}
	ring(gtx.Ops, w.me.pose.Point(), arena.PlayerRadius+5, 2, textColor)
	for _, p := range shown {
		name := label(11, mutedColor, p.name)
		if p == w.me {
			name = bold(12, textColor, p.name)
		}
		above(gtx, arena.Point{X: p.pose.X, Y: p.pose.Y + 39}, name.Layout)
	}
	for _, p := range shown {
		if gtx.Now.Sub(p.saidAt) < bubbleTime {
			above(gtx, arena.Point{X: p.pose.X, Y: p.pose.Y - 27}, box(textColor, textColor, 5, label(12, voidColor, p.said).Layout))
		}
	}
}

// drawBackdrop is the still scene behind the menu.
func drawBackdrop(gtx layout.Context) {
	gtx, stack, _ := camera{centre: arena.Point{X: arena.Width / 2, Y: arena.Height / 2}}.look(gtx)
	defer stack.Pop()
	drawFloor(gtx.Ops)
	for id := codec.MemberID(8); id < 36; id++ {
		pose := arena.Spawn(id)
		pose.X, pose.Y, pose.Heading = 2*pose.X-arena.Width/2, 2*pose.Y-arena.Height/2, int(id)*77
		drawBody(gtx.Ops, pose, arena.Color(id), false)
	}
}

func drawFloor(ops *op.Ops) {
	const cell = 50
	floor := image.Rect(0, 0, arena.Width, arena.Height)
	fill(ops, floor.Inset(-12), faded(accentColor, 0.08))
	fill(ops, floor.Inset(-3), accentColor)
	fill(ops, floor, floorColor)
	for x := cell; x < arena.Width; x += cell {
		fill(ops, image.Rect(x, 0, x+1, arena.Height), gridColor)
	}
	for y := cell; y < arena.Height; y += cell {
		fill(ops, image.Rect(0, y, arena.Width, y+1), gridColor)
	}
}

func drawBody(ops *op.Ops, pose arena.Pose, c color.NRGBA, away bool) {
	heading := float64(pose.Heading) * math.Pi / 180
	toward := func(turn, distance float64) arena.Point {
		return arena.Point{X: pose.X + distance*math.Cos(heading+turn), Y: pose.Y + distance*math.Sin(heading+turn)}
	}
	if away {
		c = faded(c, 0.2)
	} else if pose.Moving {
		disc(ops, toward(0, -27), 7, faded(c, 0.08))
		disc(ops, toward(0, -14), 12, faded(c, 0.2))
	}
	disc(ops, pose.Point(), arena.PlayerRadius, c)
	for _, side := range [...]float64{-1, 1} {
		disc(ops, toward(side*0.72, 9), 5, textColor)
		disc(ops, toward(side*0.61, 10.3), 3, voidColor)
	}
}

func drawGem(gtx layout.Context, place arena.Point) {
	pulse := math.Sin(float64(gtx.Now.UnixMilli())/250 + place.X)
	disc(gtx.Ops, place, 28, faded(gemColor, 0.03+0.015*pulse))
	disc(gtx.Ops, place, 20, faded(gemColor, 0.06))
	defer moveTo(gtx.Ops, arena.Point{X: place.X, Y: place.Y + 2*pulse}).Pop()
	const r = arena.GemRadius
	polygon(gtx.Ops, gemColor, f32.Pt(0, -r-3), f32.Pt(r, 0), f32.Pt(0, r+3), f32.Pt(-r, 0))
	polygon(gtx.Ops, shineColor, f32.Pt(0, -r-3), f32.Pt(0, 0), f32.Pt(-r, 0))
}

// above centres content over a place.
func above(gtx layout.Context, place arena.Point, content layout.Widget) {
	recording := op.Record(gtx.Ops)
	size := content(gtx).Size
	drawing := recording.Stop()
	defer moveTo(gtx.Ops, arena.Point{X: place.X - float64(size.X)/2, Y: place.Y - float64(size.Y)}).Pop()
	drawing.Add(gtx.Ops)
}

func moveTo(ops *op.Ops, place arena.Point) op.TransformStack {
	return op.Affine(f32.AffineId().Offset(f32.Pt(float32(place.X), float32(place.Y)))).Push(ops)
}

func fill(ops *op.Ops, r image.Rectangle, c color.NRGBA) { paint.FillShape(ops, c, clip.Rect(r).Op()) }

func disc(ops *op.Ops, centre arena.Point, radius int, c color.NRGBA) {
	defer moveTo(ops, centre).Pop()
	paint.FillShape(ops, c, clip.Ellipse(image.Rect(-radius, -radius, radius, radius)).Op(ops))
}

func ring(ops *op.Ops, centre arena.Point, radius int, width float32, c color.NRGBA) {
	defer moveTo(ops, centre).Pop()
	paint.FillShape(ops, c, clip.Stroke{Path: clip.Ellipse(image.Rect(-radius, -radius, radius, radius)).Path(ops), Width: width}.Op())
}

func polygon(ops *op.Ops, c color.NRGBA, corners ...f32.Point) {
	var path clip.Path
	path.Begin(ops)
	path.MoveTo(corners[0])
	for _, corner := range corners[1:] {
		path.LineTo(corner)
	}
	path.Close()
	paint.FillShape(ops, c, clip.Outline{Path: path.End()}.Op())
}

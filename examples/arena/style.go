package main

import (
	"image"
	"image/color"

	"gioui.org/font"
	"gioui.org/font/gofont"
	"gioui.org/layout"
	"gioui.org/op/clip"
	"gioui.org/op/paint"
	"gioui.org/text"
	"gioui.org/unit"
	"gioui.org/widget/material"

	"github.com/tickrelay/tickrelay/internal/arena"
)

var (
	voidColor   = color.NRGBA{0x07, 0x0a, 0x14, 0xff}
	floorColor  = color.NRGBA{0x0f, 0x16, 0x2b, 0xff}
	gridColor   = color.NRGBA{0x18, 0x22, 0x3e, 0xff}
	panelColor  = color.NRGBA{0x07, 0x0a, 0x14, 0xfb}
	edgeColor   = color.NRGBA{0x2a, 0x37, 0x5e, 0xff}
	textColor   = color.NRGBA{0xe8, 0xed, 0xfa, 0xff}
	mutedColor  = color.NRGBA{0x8f, 0x9c, 0xc0, 0xff}
	accentColor = color.NRGBA{0x63, 0x66, 0xf1, 0xff}
	gemColor    = color.NRGBA{0xfb, 0xbf, 0x24, 0xff}
	shineColor  = color.NRGBA{0xfe, 0xf3, 0xc7, 0xff}
)

var theme = func() *material.Theme {
	t := material.NewTheme()
	t.Shaper = text.NewShaper(text.WithCollection(gofont.Collection()))
	t.Face = "Go"
	t.Palette = material.Palette{Bg: voidColor, Fg: textColor, ContrastBg: accentColor, ContrastFg: textColor}
	return t
}()

func faded(c color.NRGBA, opacity float64) color.NRGBA {
	c.A = uint8(float64(c.A) * opacity)
	return c
}

func label(size unit.Sp, c color.NRGBA, s string) material.LabelStyle {
	l := material.Label(theme, size, s)
	l.Color, l.MaxLines = c, 1
	return l
}

func bold(size unit.Sp, c color.NRGBA, s string) material.LabelStyle {
	l := label(size, c, s)
	l.Font.Weight = font.Bold
	return l
}

func paragraph(size unit.Sp, c color.NRGBA, s string) layout.Widget {
	l := label(size, c, s)
	l.MaxLines = 6
	return l.Layout
}

// box draws content on a rounded rectangle with an edge.
func box(fill, edge color.NRGBA, padding unit.Dp, content layout.Widget) layout.Widget {
	return func(gtx layout.Context) layout.Dimensions {
		return layout.Background{}.Layout(gtx, func(gtx layout.Context) layout.Dimensions {
			shape := clip.UniformRRect(image.Rectangle{Max: gtx.Constraints.Min}, gtx.Dp(9))
			paint.FillShape(gtx.Ops, fill, shape.Op(gtx.Ops))
			defer moveTo(gtx.Ops, arena.Point{X: 0.5, Y: 0.5}).Pop() // so that the edge falls on whole pixels
			paint.FillShape(gtx.Ops, edge, clip.Stroke{Path: shape.Path(gtx.Ops), Width: float32(gtx.Dp(1))}.Op())
			return layout.Dimensions{Size: gtx.Constraints.Min}
		}, func(gtx layout.Context) layout.Dimensions { return layout.UniformInset(padding).Layout(gtx, content) })
	}
}

func panel(width, padding unit.Dp, content layout.Widget) layout.Widget {
	return func(gtx layout.Context) layout.Dimensions {
		gtx.Constraints.Min, gtx.Constraints.Max.X = image.Pt(gtx.Dp(width), 0), gtx.Dp(width)
		return box(panelColor, edgeColor, padding, content)(gtx)
	}
}

func column(gap unit.Dp, rows ...layout.Widget) layout.Widget {
	var children []layout.FlexChild
	for i, row := range rows {
		if i > 0 {
			children = append(children, layout.Rigid(layout.Spacer{Height: gap}.Layout))
		}
		children = append(children, layout.Rigid(row))
	}
	return func(gtx layout.Context) layout.Dimensions {
		return layout.Flex{Axis: layout.Vertical}.Layout(gtx, children...)
	}
}

func row(children ...layout.FlexChild) layout.Widget {
	return func(gtx layout.Context) layout.Dimensions { return layout.Flex{}.Layout(gtx, children...) }
}

// Package chart draws an incident's key series as a picture that reads on a
// phone: one panel a series, large type, and numbered marks explained below.
package chart

import (
	"bytes"
	"cmp"
	"fmt"
	"image/color"
	"image/png"
	"math"
	"slices"
	"sync"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgsvg"

	"deputy/bot/chat"
	"deputy/internal/incident"
)

// A Kind is what happened at a mark.
type Kind int

const (
	Onset Kind = iota
	Change
	Action
)

// A Mark is a moment to point out.
type Mark struct {
	At    time.Time
	Label string
	Kind  Kind
}

// A Chart shows its first three series and up to five marks, and says how many it left out.
type Chart struct {
	Title  string
	Series []incident.Series
	Marks  []Mark
	Zone   *time.Location // the default is UTC
}

// Sizes are in pixels.
const (
	width, margin, gutter = 900, 24, 170
	row, panel, typeSize  = 46, 190, 30
	maxSeries, maxMarks   = 3, 5
)

var (
	ink, grey, rule = color.Gray{0x20}, color.Gray{0x60}, color.Gray{0xDD}
	blue            = color.RGBA{0x15, 0x65, 0xC0, 0xFF}
	colours         = map[Kind]color.RGBA{Onset: {0xC6, 0x28, 0x28, 0xFF}, Change: {0xB2, 0x5E, 0, 0xFF}, Action: {0x1B, 0x7F, 0x3B, 0xFF}}
	// The library's fonts are shared, and make no promise about concurrent use.
	drawing sync.Mutex
)

type picture struct {
	draw.Canvas
	from, to int64
	zone     *time.Location
}

// PNG draws the chart for chat.
func PNG(c Chart) ([]byte, error) {
	img := paint(c, func(w, h vg.Length) *vgimg.Canvas { return vgimg.NewWith(vgimg.UseWH(w, h), vgimg.UseDPI(72)) })
	var out bytes.Buffer
	err := (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&out, img.Image())
	return out.Bytes(), err
}

// SVG draws the chart for a browser, on no background.
func SVG(c Chart) ([]byte, error) {
	var out bytes.Buffer
	_, err := paint(c, vgsvg.New).WriteTo(&out)
	// Few machines have Liberation, but the others take the same room.
	return bytes.ReplaceAll(out.Bytes(), []byte("font-family:Liberation Sans"), []byte("font-family:Liberation Sans,Arial,Helvetica,sans-serif")), err
}

func paint[Canvas vg.CanvasSizer](c Chart, blank func(w, h vg.Length) Canvas) Canvas {
	drawing.Lock()
	defer drawing.Unlock()
	series := c.Series[:min(maxSeries, len(c.Series))]
	if len(series) == 0 {
		series = []incident.Series{{}}
	}
	marks := choose(c.Marks)
	height := vg.Length(2*margin + row*(4+len(marks)) + len(series)*(panel+row+20))
	img := blank(width, height)
	p := picture{Canvas: draw.New(img), zone: cmp.Or(c.Zone, time.UTC)}
	p.span(series, marks)

	y := height - margin - row/2
	p.write(margin, y, 36, ink, text.XLeft, c.Title)
	y -= row + 6
	p.badges(y, marks)
	for _, s := range series {
		y -= row
		p.panel(y, s, marks)
		y -= panel + 20
	}
	y -= row - 10
	p.clock(y)
	for i, m := range marks {
		y -= row
		p.badge(margin+18, y, i, m)
		p.write(margin+50, y, typeSize, ink, text.XLeft, p.stamp(m.At.Unix(), "15:04")+"  "+m.Label)
	}
	note := ""
	if p.to > 0 {
		note = "Times in " + time.Unix(p.to, 0).In(p.zone).Format("MST") + ". "
	}
	if n := len(c.Series) - len(series); n > 0 {
		note += fmt.Sprintf("Series left out: %d. ", n)
	}
	if n := len(c.Marks) - len(marks); n > 0 {
		note += fmt.Sprintf("Marks left out: %d.", n)
	}
	p.write(margin, y-row, 26, grey, text.XLeft, note)
	return img
}

// choose keeps the onset and the actions before the changes, and the latest of each.
func choose(all []Mark) []Mark {
	marks := slices.DeleteFunc(slices.Clone(all), func(m Mark) bool { return m.At.IsZero() })
	rank := map[Kind]int{Onset: 0, Action: 1, Change: 2}
	slices.SortStableFunc(marks, func(a, b Mark) int { return cmp.Or(rank[a.Kind]-rank[b.Kind], b.At.Compare(a.At)) })
	marks = marks[:min(maxMarks, len(marks))]
	slices.SortStableFunc(marks, func(a, b Mark) int { return a.At.Compare(b.At) })
	return marks
}

// span covers the samples. A mark widens it only if that leaves them half the picture.
func (p *picture) span(series []incident.Series, marks []Mark) {
	var times []int64
	for _, s := range series {
		if len(s.Times) > 0 {
			times = append(times, s.Times[0], s.Times[len(s.Times)-1])
		}
	}
	reach := int64(math.MaxInt32)
	if len(times) > 0 {
		p.from, p.to = slices.Min(times), slices.Max(times)
		reach = max(60, (p.to-p.from)/2)
	}
	for _, m := range marks {
		if at := m.At.Unix(); p.to == 0 || at >= p.from-reach && at <= p.to+reach {
			times = append(times, at)
		}
	}
	if len(times) > 0 {
		p.from, p.to = slices.Min(times), max(slices.Max(times), slices.Min(times)+10)
	}
}

func (p picture) x(at int64) vg.Length {
	return gutter + (width-gutter-2*margin)*vg.Length(min(1, max(0, float64(at-p.from)/float64(max(1, p.to-p.from)))))
}

func (p picture) stamp(at int64, layout string) string {
	if at < p.to-20*3600 || p.to-p.from > 20*3600 {
		layout = "2 Jan 15:04"
	}
	return time.Unix(at, 0).In(p.zone).Format(layout)
}

// write sets one line, cut to the picture's width.
func (p picture) write(x, y, size vg.Length, ink color.Color, align text.XAlignment, s string) {
	style := text.Style{
		Color: ink, Font: font.Font{Typeface: "Liberation", Variant: "Sans", Size: size},
		XAlign: align, YAlign: text.YCenter, Handler: plot.DefaultTextHandler,
	}
	s = chat.Label(s, 80, "")
	for align == text.XLeft && style.Width(s) > width-margin-x {
		s = chat.Cut(s, chat.Width(s)-1)
	}
	p.FillText(style, vg.Point{X: x, Y: y}, s)
}

// badges moves the numbers of close marks apart, and ties each to its moment.
func (p picture) badges(y vg.Length, marks []Mark) {
	const pitch = 42
	x := vg.Length(0)
	for i, m := range marks {
		at := p.x(m.At.Unix())
		x = min(max(at, x+pitch), vg.Length(width-margin-pitch*(len(marks)-1-i)))
		p.StrokeLine2(draw.LineStyle{Color: colours[m.Kind], Width: 3}, x, y, at, y-28)
		p.badge(x, y, i, m)
	}
}

func (p picture) badge(x, y vg.Length, i int, m Mark) {
	p.DrawGlyph(draw.GlyphStyle{Color: colours[m.Kind], Radius: 19, Shape: draw.CircleGlyph{}}, vg.Point{X: x, Y: y})
	p.write(x, y+2, 28, color.White, text.XCenter, fmt.Sprint(i+1))
}

func (p picture) clock(y vg.Length) {
	if p.to == 0 {
		return
	}
	most, step, layout := int64(5), int64(86400), "15:04"
	if p.to-p.from > 20*3600 || p.to-p.from <= 150 {
		most = 3
	}
	step *= (p.to-p.from)/most/step + 1
	for _, s := range []int64{43200, 21600, 10800, 7200, 3600, 1800, 900, 600, 300, 120, 60, 30, 10, 5} {
		if s*most >= p.to-p.from {
			step = s
		}
	}
	if step < 60 {
		layout = "15:04:05"
	}
	_, offset := time.Unix(p.from, 0).In(p.zone).Zone()
	for at := p.from + (step-(p.from+int64(offset))%step)%step; at <= p.to; at += step {
		label := p.stamp(at, layout)
		p.StrokeLine2(draw.LineStyle{Color: grey, Width: 2}, p.x(at), y+18, p.x(at), y+30)
		p.write(min(p.x(at), width-vg.Length(8*len(label))), y, typeSize, grey, text.XCenter, label)
	}
}

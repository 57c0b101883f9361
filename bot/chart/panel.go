package chart

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"deputy/bot/chat"
	"deputy/internal/incident"
)

func drawable(v float64) bool { return math.Abs(v) < 1e300 }

// panel draws one series under its name, on a scale that includes zero.
func (p picture) panel(y vg.Length, s incident.Series, marks []Mark) {
	p.write(margin, y, typeSize, ink, text.XLeft, chat.Cut(s.Service, 24)+" "+s.Metric)
	top, bottom := y-row+6, y-panel-26
	s.Values = s.Values[:min(len(s.Values), len(s.Times))]
	if !slices.ContainsFunc(s.Values, drawable) {
		p.write(width/2, (top+bottom)/2, typeSize, grey, text.XCenter, "No data")
		return
	}
	low, high := 0.0, 0.0
	for _, v := range s.Values {
		if drawable(v) {
			low, high = min(low, v), max(high, v)
		}
	}
	if low, high = -roundUp(-low), roundUp(high); low == high {
		high = 1
	}
	height := func(v float64) vg.Length { return bottom + (top-bottom)*vg.Length((v-low)/(high-low)) }
	for _, v := range []float64{low, (low + high) / 2, high} {
		p.StrokeLine2(draw.LineStyle{Color: rule, Width: 2}, gutter, height(v), width-2*margin, height(v))
		p.write(gutter-14, height(v), typeSize, grey, text.XRight, quantity(v, s.Metric, high))
	}
	for _, m := range marks {
		if at := m.At.Unix(); at >= p.from && at <= p.to {
			p.StrokeLine2(draw.LineStyle{Color: colours[m.Kind], Width: 3, Dashes: []vg.Length{9, 6}}, p.x(at), bottom, p.x(at), top)
		}
	}
	for _, run := range runs(s) {
		var line []vg.Point
		for i := run[0]; i < run[1]; i++ {
			line = add(line, vg.Point{X: vg.Length(math.Round(float64(p.x(s.Times[i])))), Y: height(s.Values[i])})
		}
		if len(line) == 1 {
			p.DrawGlyph(draw.GlyphStyle{Color: blue, Radius: 4, Shape: draw.CircleGlyph{}}, line[0])
		}
		p.StrokeLines(draw.LineStyle{Color: blue, Width: 4}, line)
	}
}

// add keeps only the extremes of each column of pixels, so a long series costs little and loses no spike.
func add(line []vg.Point, next vg.Point) []vg.Point {
	n := len(line)
	if n < 2 || line[n-2].X != next.X {
		return append(line, next)
	}
	line[n-2].Y, line[n-1].Y = min(line[n-2].Y, line[n-1].Y, next.Y), max(line[n-2].Y, line[n-1].Y, next.Y)
	return line
}

// runs returns the index ranges with no missing sample, whether it is NaN or simply absent.
func runs(s incident.Series) (out [][2]int) {
	var steps []int64
	for i := 1; i < len(s.Values); i++ {
		steps = append(steps, s.Times[i]-s.Times[i-1])
	}
	slices.Sort(steps)
	for i, v := range s.Values {
		switch n := len(out); {
		case !drawable(v):
		case n > 0 && out[n-1][1] == i && s.Times[i]-s.Times[i-1] <= 3*steps[len(steps)/2]:
			out[n-1][1]++
		default:
			out = append(out, [2]int{i, i + 1})
		}
	}
	return out
}

func roundUp(v float64) float64 {
	if v < 1e-300 {
		return 0
	}
	power := math.Pow(10, math.Floor(math.Log10(v)))
	for _, m := range []float64{1, 2, 3, 4, 5, 6, 8} {
		if m*power >= v {
			return m * power
		}
	}
	return 10 * power
}

// quantity gives a value the unit that its metric's name states, and no other.
func quantity(v float64, metric string, high float64) string {
	short := func(v float64) string { return strconv.FormatFloat(v, 'g', 3, 64) }
	ends := func(suffix string) bool { return strings.HasSuffix(strings.ToLower(metric), suffix) }
	unit := ""
	switch {
	case v == 0:
		return "0"
	case ends("ratio") && high <= 1:
		return short(v*100) + "%"
	case ends("percent"):
		return short(v) + "%"
	case ends("seconds") && math.Abs(v) < 1:
		return short(v*1000) + " ms"
	case ends("seconds"):
		unit = "s"
	case ends("_ms") && math.Abs(v) < 1000:
		return short(v) + " ms"
	case ends("_ms"):
		v, unit = v/1000, "s"
	case ends("bytes"):
		unit = "B"
	}
	for _, prefix := range []string{"", "k", "M", "G", "T", "P"} {
		if math.Abs(v) < 999.5 {
			return strings.TrimSpace(short(v) + " " + prefix + unit)
		}
		v /= 1000
	}
	return short(v * 1e18)
}

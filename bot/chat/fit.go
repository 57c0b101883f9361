package chat

import (
	"fmt"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"
)

const (
	maxBlocks = 20  // besides the Whole ones
	noteRoom  = 100 // enough for "… 123456 more lines left out" on any platform
)

// WholeSize is what counts against MaxWhole: the characters of the Whole
// blocks, and a few more for the markup of each block, line and span.
func (c Card) WholeSize() int {
	n := 0
	for _, b := range c.Blocks {
		if !b.Whole {
			continue
		}
		n += 8 + utf8.RuneCountInString(b.Heading)
		for _, l := range b.Lines {
			n += 3
			for _, s := range l {
				n += 3 + utf8.RuneCountInString(s.Text) + 2*len(s.URL) + len(s.Mention)
			}
		}
	}
	return n
}

// A Layout is how much a platform can show. Cards are cut before they are
// escaped, so a cut cannot split an entity or leave a fence open.
type Layout struct {
	Room   int                  // for all blocks together
	Size   func(Block) int      // of a block as it is sent
	UserID func(id string) bool // whether the platform can mention this id
}

// Fit returns the card with its text cleaned and its blocks inside the room.
// If even the Whole blocks must be cut, the card loses its buttons and menus:
// nobody may approve what they cannot read.
func (l Layout) Fit(c Card) Card {
	c = l.tidy(c)
	room := l.Room - noteRoom
	for _, b := range c.Blocks {
		if b.Whole {
			room -= l.Size(b)
		}
	}
	if room < 0 {
		room, c.Buttons, c.Menus = l.Room-noteRoom, nil, nil
		for i := range c.Blocks {
			c.Blocks[i].Whole = false
		}
	}
	var sizes []int
	for _, b := range c.Blocks {
		if !b.Whole && len(sizes) < min(maxBlocks, max(1, room/noteRoom)) {
			sizes = append(sizes, l.Size(b))
		}
	}
	share := fairShare(sizes, room)
	var kept []Block
	dropped := 0
	for _, b := range c.Blocks {
		switch {
		case b.Whole:
			kept = append(kept, b)
			continue
		case len(sizes) == 0:
			dropped += max(1, len(b.Lines))
			continue
		case sizes[0] <= share:
			kept = append(kept, b)
		default:
			if short, ok := l.shorten(b, share); ok {
				kept = append(kept, short)
			} else {
				dropped += max(1, len(b.Lines))
			}
		}
		sizes = sizes[1:]
	}
	if dropped > 0 {
		kept = append(kept, Block{Kind: Footnote, Lines: []Line{leftOut(dropped)}})
	}
	c.Blocks = kept
	return c
}

// fairShare is the most that one block may take, when the small ones keep all they have.
func fairShare(sizes []int, room int) int {
	for i, size := range slices.Sorted(slices.Values(sizes)) {
		if share := room / (len(sizes) - i); size > share {
			return share
		}
		room -= size
	}
	return slices.Max(append([]int{0}, sizes...))
}

func leftOut(n int) Line {
	if n == 1 {
		return Line{T(Ellipsis + " 1 more line left out")}
	}
	return Line{T(fmt.Sprintf("%s %d more lines left out", Ellipsis, n))}
}

// shorten keeps as many lines as fit, or else the start of the first.
func (l Layout) shorten(b Block, room int) (Block, bool) {
	all := b.Lines
	b.Heading = Cut(b.Heading, 100)
	with := func(lines ...Line) Block {
		b.Lines = slices.Clip(lines)
		if rest := len(all) - len(lines); rest > 0 {
			b.Lines = append(b.Lines, leftOut(rest))
		}
		return b
	}
	if len(all) == 0 {
		return b, l.Size(b) <= room
	}
	short := with(all[:max(1, sort.Search(min(len(all), room), func(n int) bool { return l.Size(with(all[:n+1]...)) > room }))]...)
	if l.Size(short) > room {
		n := sort.Search(room, func(n int) bool { return l.Size(with(start(all[0], n+1))) > room })
		short = with(start(all[0], n))
	}
	return short, l.Size(short) <= room
}

// start is the beginning of a line, with the cut marked.
func start(l Line, width int) Line {
	var out Line
	for _, s := range l {
		if Width(s.Text) > width {
			s.Text = Cut(s.Text, width)
			return append(out, s)
		}
		width -= max(1, Width(s.Text))
		out = append(out, s)
	}
	return out
}

// tidy copies the card without what a platform would refuse or misread.
func (l Layout) tidy(c Card) Card {
	c.Title = strings.TrimSpace(Flat(c.Title))
	var blocks []Block
	for _, b := range c.Blocks {
		b.Heading = strings.TrimSpace(Flat(b.Heading))
		var lines []Line
		for _, line := range b.Lines {
			if b.Kind == Preformatted {
				for text := range strings.SplitSeq(Clean(line.Text()), "\n") {
					lines = append(lines, Line{T(text)})
				}
			} else if line = l.tidyLine(line); len(line) > 0 {
				lines = append(lines, line)
			}
		}
		if b.Kind == Preformatted && !slices.ContainsFunc(lines, func(l Line) bool { return strings.TrimSpace(l.Text()) != "" }) {
			lines = nil
		}
		if b.Lines = lines; len(lines) > 0 || b.Heading != "" {
			blocks = append(blocks, b)
		}
	}
	c.Blocks = blocks
	// An id or a value is never cut: a shorter one could name something else.
	c.Buttons = slices.DeleteFunc(slices.Clone(c.Buttons), func(b Button) bool { return Width(b.Verb+b.ID) > 90 })
	var menus []Menu
	for _, m := range c.Menus {
		seen := map[string]bool{"": true}
		m.Choices = slices.DeleteFunc(slices.Clone(m.Choices), func(c Choice) bool {
			unusable := seen[c.Value] || Width(c.Value) > 100
			seen[c.Value] = true
			return unusable
		})
		if m.Choices = m.Choices[:min(25, len(m.Choices))]; len(m.Choices) > 0 && Width(m.Verb+m.ID) <= 90 {
			menus = append(menus, m)
		}
	}
	// Five rows, of five buttons or one menu each, is the least that any platform shows.
	c.Buttons = c.Buttons[:min(25, len(c.Buttons))]
	c.Menus = menus[:min(len(menus), 5-(len(c.Buttons)+4)/5)]
	if c.Title == "" && len(blocks) == 0 {
		c.Title = Ellipsis
		if c.File != nil {
			c.Title = Label(c.File.Name, 100, Ellipsis)
		}
	}
	return c
}

func (l Layout) tidyLine(line Line) Line {
	var out Line
	blank := true
	for _, s := range line {
		s.Text = Flat(s.Text)
		if !l.UserID(s.Mention) {
			s.Mention = ""
		}
		if !WebURL(s.URL) || len(s.URL) > 2000 {
			s.URL = ""
		} else if strings.TrimSpace(s.Text) == "" {
			s.Text = "link"
		}
		if s.Text != "" || s.Mention != "" {
			out = append(out, s)
			blank = blank && s.Mention == "" && strings.TrimSpace(s.Text) == ""
		}
	}
	if blank {
		return nil
	}
	return out
}

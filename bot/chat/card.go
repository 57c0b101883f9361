// Package chat is the one card model, and the contract between the bot and a
// chat platform. Cards hold no markup: every string is text, and an adapter
// escapes it and keeps to its platform's limits.
package chat

// A Style is how a span of text is set.
type Style int

const (
	Plain Style = iota
	Bold
	Code
)

// A Span is a run of text, a link or a mention.
type Span struct {
	Text  string
	Style Style
	// URL comes from the configuration alone, never from an alert, a log or the model.
	URL string
	// Mention pings this user id, on the platform that the card is for. Text is the fallback.
	Mention string
}

// A Line is a paragraph. Outside Preformatted blocks, a line break in it shows as a space.
type Line []Span

// T is plain text.
func T(text string) Span { return Span{Text: text} }

// B is bold text.
func B(text string) Span { return Span{Text: text, Style: Bold} }

// C is inline code.
func C(text string) Span { return Span{Text: text, Style: Code} }

// A BlockKind is how a block's lines are laid out.
type BlockKind int

const (
	Paragraphs BlockKind = iota
	Bullets
	Preformatted // only the spans' text is used
	Footnote     // small print
)

// A Block is a part of a card, with an optional heading.
type Block struct {
	Kind    BlockKind
	Heading string
	Lines   []Line
	// Whole blocks are never cut: an adapter cuts the others first, marks the cut,
	// and says how many lines it left out. MaxWhole bounds them.
	Whole bool
}

// MaxWhole is how many characters of Whole blocks every platform can show on
// one card, whatever the characters are. Card.WholeSize counts them.
const MaxWhole = 1500

// A Tone colours a card.
type Tone int

const (
	Neutral Tone = iota
	Alarm
	Caution
	Good
)

// A Button carries only a verb and a short opaque id, 90 characters at most together.
type Button struct {
	Label string
	Verb  string
	ID    string
	Tone  Tone // Good is primary and Alarm is danger
	// Confirm, if set, is a question that the person must answer before the click counts.
	Confirm string
}

// A Menu is a picker. A choice arrives as a click with the menu's verb and id, and the choice's value.
type Menu struct {
	Prompt  string
	Verb    string
	ID      string
	Choices []Choice // 25 at most
}

// A Choice's value is at most 100 characters.
type Choice struct{ Label, Value string }

// A File is an attachment. A card that has one is posted once and never edited.
type File struct {
	Name string // ends in .png or .md
	Alt  string
	Data []byte
}

// A Card is one message.
type Card struct {
	Title   string
	Tone    Tone
	Blocks  []Block
	Buttons []Button
	Menus   []Menu
	File    *File
}

// A Form asks one person for text. Its answers arrive as a Submit request with its verb and id.
type Form struct {
	Title  string
	Verb   string
	ID     string
	Submit string
	Fields []Field // 5 at most
}

// A Field is one input of a form.
type Field struct {
	Name     string
	Label    string
	Hint     string
	Long     bool
	Optional bool
}

package chat_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"deputy/bot/chat"
	"deputy/bot/discord"
	"deputy/bot/slack"
	"deputy/internal/rig"
	"deputy/internal/rig/chattest"
	"deputy/internal/rig/discordtest"
	"deputy/internal/rig/slacktest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line overrides it
	m.Run()
}

// shown returns the card as Slack shows it, then as Discord does.
func shown(t rapid.TB, c chat.Card) []chattest.Message {
	t.Helper()
	forSlack, _ := slack.Render(c)
	forDiscord, _ := discord.Render(c)
	s, slackFaults := slacktest.Read(forSlack)
	d, discordFaults := discordtest.Read(forDiscord)
	if len(slackFaults)+len(discordFaults) > 0 {
		t.Fatalf("slack: %.300v; discord: %.300v", slackFaults, discordFaults)
	}
	return []chattest.Message{s, d}
}

var pieces = rapid.SampledFrom([]string{"a", "é", "😀", "<", "&", "*", "`", "\\", " ", "\n", "\x00", "\xff", "@here", "<@1>", "https://x.example", "[a](b)", "- "})

var texts = rapid.Custom(func(t *rapid.T) string {
	times := rapid.SampledFrom([]int{1, 1, 1, 2, 40, 900}).Draw(t, "times")
	return strings.Repeat(strings.Join(rapid.SliceOfN(pieces, 0, 3).Draw(t, "pieces"), ""), times)
})

var blocks = rapid.Custom(func(t *rapid.T) chat.Block {
	line := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) chat.Span {
		return chat.Span{Text: texts.Draw(t, "text"), Style: chat.Style(rapid.IntRange(0, 2).Draw(t, "style"))}
	}), 0, 3)
	return chat.Block{
		Kind: chat.BlockKind(rapid.IntRange(0, 3).Draw(t, "kind")), Heading: texts.Draw(t, "heading"),
		Lines: slices.Repeat([]chat.Line{line.Draw(t, "line")}, rapid.SampledFrom([]int{0, 1, 3, 30}).Draw(t, "lines")),
	}
})

func TestEveryCardIsAcceptedWithItsWholeBlocksUncut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		label := texts.Draw(t, "label")
		whole := strings.Repeat(rapid.SampledFrom([]string{"😀", "*", "<", "`", "é"}).Draw(t, "whole"), chat.MaxWhole)
		c := chat.Card{
			Title:   texts.Draw(t, "title"),
			Blocks:  slices.Repeat(rapid.SliceOfN(blocks, 0, 3).Draw(t, "blocks"), rapid.SampledFrom([]int{1, 1, 1, 20}).Draw(t, "copies")),
			Buttons: slices.Repeat([]chat.Button{{Label: label, Verb: "v", ID: strings.Repeat("1", 89), Confirm: label}}, rapid.IntRange(1, 30).Draw(t, "buttons")),
			Menus:   []chat.Menu{{Prompt: label, Choices: []chat.Choice{{Label: label, Value: "v"}, {Value: label}}}},
		}
		c.Blocks = append(c.Blocks, chat.Block{Whole: true, Kind: chat.BlockKind(rapid.IntRange(0, 3).Draw(t, "kind")), Lines: []chat.Line{{chat.T(whole)}}})
		for i, m := range shown(t, c) {
			if !strings.Contains(m.Text, whole) || len(m.Buttons) == 0 {
				t.Fatalf("platform %d cut the whole block", i)
			}
		}
	})
}

func TestABigGroupSaysHowManyWereLeftOut(t *testing.T) {
	alerts := slices.Repeat([]chat.Line{{chat.T(strings.Repeat("d", 299) + "!")}}, 40)
	for _, m := range shown(t, chat.Card{Title: strings.Repeat("é", 400), Blocks: []chat.Block{{Kind: chat.Bullets, Lines: alerts}}}) {
		if kept := strings.Count(m.Text, "!"); kept < 10 || !strings.HasSuffix(m.Text, fmt.Sprintf("… %d more lines left out", 40-kept)) || !strings.Contains(m.Text, "é…") {
			t.Fatalf("kept %d of 40 in %q", kept, m.Text)
		}
	}
}

func TestNobodyCanApproveWhatWasCut(t *testing.T) {
	c := chat.Card{Blocks: []chat.Block{{Whole: true, Kind: chat.Preformatted, Lines: []chat.Line{{chat.T(strings.Repeat("x", 20000))}}}}, Buttons: []chat.Button{{Label: "Approve"}}}
	for _, m := range shown(t, c) {
		if m.Has("Approve") || !strings.HasSuffix(m.Text, "x…") {
			t.Fatalf("buttons %v, text %q", m.Buttons, m.Text)
		}
	}
}

func TestTheDiscordFakeHoldsRequestsToTheSpec(t *testing.T) {
	rig.Shared(t, "specs", "discord", "openapi.json.gz")
	d := discordtest.New(t, chattest.HTTP)
	card, _ := discord.Render(chat.Card{Title: "INC-1", Buttons: []chat.Button{{Label: "Approve", Confirm: "Sure?"}}})
	if err := d.Conforms("MessageCreateRequest", card); err != nil {
		t.Fatal(err)
	}
	if d.Conforms("MessageCreateRequest", []byte(`{"components":[{"type":1,"components":[]}]}`)) == nil {
		t.Fatal("an empty row passed")
	}
}

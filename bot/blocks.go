package bot

import (
	"slices"

	"deputy/bot/chat"
)

func lines(texts []string) []chat.Line {
	var list []chat.Line
	for _, text := range texts {
		if text != "" {
			list = append(list, chat.Line{chat.T(text)})
		}
	}
	return list
}

func paragraphs(texts ...string) chat.Block { return chat.Block{Lines: lines(texts)} }

func footnote(texts ...string) chat.Block {
	return chat.Block{Kind: chat.Footnote, Lines: lines(texts)}
}

func bullets(heading string, texts []string) chat.Block {
	return chat.Block{Kind: chat.Bullets, Heading: heading, Lines: lines(texts)}
}

func labelled(label, text string) chat.Line {
	return chat.Line{chat.B(label + ":"), chat.T(" " + text)}
}

// blocks drops those with nothing to say.
func blocks(all ...chat.Block) []chat.Block {
	return slices.DeleteFunc(all, func(b chat.Block) bool { return len(b.Lines) == 0 })
}

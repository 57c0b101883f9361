package runbook

import (
	"context"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
)

var negations = strings.NewReplacer("n't", " not", "n’t", " not", "cannot", "can not", "non-", "not ")

// Words splits a text into lower-case words, also at camel case: KubeAPIDown is kube, api, down.
// Scripts that have no spaces give a word for each character.
func Words(text string) []string {
	var words []string
	runes := []rune(negations.Replace(text))
	start := 0
	cut := func(end, next int) {
		if end > start && end-start <= 40 {
			words = append(words, strings.ToLower(string(runes[start:end])))
		}
		start = next
	}
	for i, r := range runes {
		switch {
		case !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r):
			cut(i, i+1)
		case r > 0x2e7f && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana):
			cut(i, i)
			cut(i+1, i+1)
		case i > start && unicode.IsUpper(r) && (unicode.IsLower(runes[i-1]) || i+2 < len(runes) && unicode.IsLower(runes[i+1]) && unicode.IsLower(runes[i+2])):
			cut(i, i)
		}
	}
	cut(len(runes), 0)
	return words
}

// telling are the stop words that say what is wrong.
var telling = []string{"not", "no", "down", "up", "out", "off", "over", "too", "any", "some", "all"}

// Stems returns each text's words as Postgres's English dictionary stems them, without stop words.
func Stems(ctx context.Context, q sqlx.QueryerContext, texts ...string) ([][]string, error) {
	split, known := make([][]string, len(texts)), map[string]string{}
	for i, text := range texts {
		for _, word := range Words(text) {
			if rest, negated := strings.CutPrefix(word, "un"); negated && len(rest) > 4 && !strings.HasPrefix(rest, "i") && !strings.HasPrefix(rest, "der") {
				split[i], word = append(split[i], "not"), rest // unhealthy is not healthy
			}
			split[i], known[word] = append(split[i], word), ""
		}
	}
	words := slices.Collect(maps.Keys(known))
	var stemmed pq.StringArray
	err := sqlx.GetContext(ctx, q, &stemmed, `
		SELECT ARRAY(SELECT coalesce((ts_lexize('english_stem', w))[1], '') FROM unnest($1::text[]) WITH ORDINALITY AS u (w, n) ORDER BY n)`,
		pq.StringArray(words))
	if err != nil {
		return nil, err
	}
	for i, word := range words {
		known[word] = stemmed[i]
	}
	for _, word := range telling {
		known[word] = word
	}
	for i, words := range split {
		for j, word := range words {
			words[j] = known[word]
		}
		split[i] = slices.DeleteFunc(words, func(stem string) bool { return stem == "" })
	}
	return split, nil
}

// pairs are neighbouring stems, which reward a shared phrase.
func pairs(stems []string) []string {
	var all []string
	for i := 1; i < len(stems); i++ {
		all = append(all, stems[i-1]+" "+stems[i])
	}
	return all
}

// beginnings let a title's abbreviation, such as config or sync, meet the whole word.
func beginnings(stems []string) []string {
	var all []string
	for _, stem := range stems {
		if runes := []rune(stem); len(runes) >= 3 {
			all = append(all, string(runes[:min(len(runes), 4)])+"*")
		}
	}
	return unique(all)
}

func unique(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

const (
	saturation = 1.2 // BM25's k1
	// A title and an opening say what a runbook is about; the rest mentions many things.
	titleWeight     = 1.0
	beginningWeight = 0.5
	openingWeight   = 0.6
	bodyWeight      = 0.6
	pairWeight      = 0.3
	// The usual lengths stand in for averages, so that adding a runbook leaves the others' weights alone.
	usualTitle, usualOpening, usualBody = 4.0, 20.0, 100.0
	maxPaired                           = 2000
)

// titleShares splits 1 among a title's terms, so that of two similar titles the one with no word left over wins.
func titleShares(title []string) map[string]float64 {
	shares := map[string]float64{}
	title = unique(title)
	for _, stem := range title {
		shares[stem] += 0.5 / float64(len(title))
		shares[append(beginnings([]string{stem}), stem)[0]] += 0.5 / float64(len(title))
	}
	return shares
}

// weigh gives each term its BM25 weight in a runbook, summed over its title, its opening and its body.
// Search multiplies that by the term's rarity.
func weigh(title []string, sections [][]string) map[string]float64 {
	weights := map[string]float64{}
	field := func(terms []string, weight, usual float64) {
		counts := map[string]float64{}
		for _, term := range terms {
			counts[term]++
		}
		for term, n := range counts {
			weights[term] += weight * n * (saturation + 1) / (n + saturation*(0.25+0.75*float64(len(terms))/usual))
		}
	}
	body := slices.Concat(sections...)
	field(unique(title), titleWeight, usualTitle)
	field(beginnings(title), beginningWeight, usualTitle)
	field(unique(pairs(title)), pairWeight, usualTitle)
	field(sections[0], openingWeight, usualOpening)
	field(body, bodyWeight, usualBody)
	field(pairs(body[:min(len(body), maxPaired)]), pairWeight, usualBody)
	return weights
}

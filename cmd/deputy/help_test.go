package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

var (
	example     = regexp.MustCompile(`\bdeputy ([^|&>)#\n]+)`)
	exampleWord = regexp.MustCompile(`"[^"]*"|\S+`)
)

func TestEveryCommandsHelpHasAnExampleThatParses(t *testing.T) {
	parser := func() *kong.Kong { return kong.Must(new(cli), kong.Vars{"version": ""}) }
	for _, command := range parser().Model.Leaves(true) {
		_, examples, _ := strings.Cut(command.Detail, "\n\n\t")
		if !strings.Contains(examples, "deputy "+command.Path()) {
			t.Errorf("deputy %s --help has no example", command.Path())
		}
		for _, m := range example.FindAllStringSubmatch(examples, -1) {
			if _, err := parser().Parse(exampleWord.FindAllString(m[1], -1)); err != nil {
				t.Errorf("%s: %v", m[0], err)
			}
		}
	}
}

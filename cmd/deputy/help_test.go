package main

import (
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func TestEveryCommandsHelpHasAnExample(t *testing.T) {
	for _, command := range kong.Must(new(cli), kong.Vars{"version": ""}).Model.Leaves(true) {
		if !strings.Contains(command.Detail, "deputy "+command.Path()) {
			t.Errorf("deputy %s --help has no example", command.Path())
		}
	}
}

package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestImportsRunDownOnly(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "../../...").Output()
	if err != nil {
		t.Fatal(err)
	}
	level := func(path string) int {
		top, _, _ := strings.Cut(strings.TrimPrefix(path, "deputy/"), "/")
		return map[string]int{"cmd": 6, "fixtures": 5, "bot": 4, "agent": 3, "policy": 2, "tools": 2, "internal": 1, "migrations": 1, "deploy": 1}[top]
	}
	within := func(path, parent string) bool { return strings.HasPrefix(path+"/", "deputy/"+parent+"/") }
	checked := 0
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		pkg := paths[0]
		if within(pkg, "internal/rig") {
			continue
		}
		checked++
		if level(pkg) == 0 {
			t.Errorf("%s has no place in the order of imports", pkg)
		}
		reasons := strings.HasPrefix(pkg, "deputy/agent/") || within(pkg, "tools") && !within(pkg, "tools/action")
		translates := slices.ContainsFunc([]string{"bot/chat", "bot/slack", "bot/discord", "bot/terminal", "bot/webhook"}, func(p string) bool { return within(pkg, p) })
		for _, dep := range paths[1:] {
			switch {
			case !strings.HasPrefix(dep, "deputy/"):
			case level(dep) > level(pkg), within(dep, "internal/rig"):
				t.Errorf("%s imports %s, which is above it or only for tests", pkg, dep)
			case reasons && (within(dep, "tools/action") || within(dep, "policy")):
				t.Errorf("%s can reach %s: what reads and diagnoses must have no way to act or approve", pkg, dep)
			case translates && (within(dep, "agent") || within(dep, "policy") || within(dep, "tools/action") || within(dep, "internal/store")):
				t.Errorf("%s can reach %s: an adapter only translates", pkg, dep)
			}
		}
	}
	if checked < 20 {
		t.Errorf("only %d packages were checked", checked)
	}
}

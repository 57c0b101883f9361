package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

func interactive() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

var input = bufio.NewScanner(os.Stdin)

// ask reads a line. It reports false at the end of input, or on Ctrl-C.
func ask(ctx context.Context, prompt string) (string, bool) {
	fmt.Print(prompt)
	scanned := make(chan bool, 1)
	go func() { scanned <- input.Scan() }()
	select {
	case ok := <-scanned:
		return strings.TrimSpace(input.Text()), ok
	case <-ctx.Done():
		return "", false
	}
}

// askSecret is ask, without showing what is typed.
func askSecret(ctx context.Context, prompt string) (string, bool) {
	fd := int(os.Stdin.Fd())
	state, err := term.GetState(fd)
	if err != nil {
		return "", false
	}
	fmt.Print(prompt)
	defer fmt.Println()
	var text []byte
	read := make(chan error, 1)
	go func() {
		var err error
		text, err = term.ReadPassword(fd)
		read <- err
	}()
	select {
	case err := <-read:
		return strings.TrimSpace(string(text)), err == nil
	case <-ctx.Done():
		_ = term.Restore(fd, state) // or the shell would be left with no echo
		return "", false
	}
}

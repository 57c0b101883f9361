package incident

import (
	"errors"
	"fmt"
)

// A Code says why a request was refused, so that each interface can pick its status.
type Code int

const (
	CodeInvalid Code = iota + 1
	CodeForbidden
	CodeNotFound
	CodeConflict
	CodeUnavailable
)

// A Refusal is an error written for the person who asked: what happened and
// what to do next. Any other error is for the log alone.
type Refusal struct {
	Code    Code
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Invalid refuses a malformed request.
func Invalid(format string, a ...any) error { return &Refusal{CodeInvalid, fmt.Sprintf(format, a...)} }

// Forbidden refuses someone who lacks a role, or what policy rules out.
func Forbidden(format string, a ...any) error {
	return &Refusal{CodeForbidden, fmt.Sprintf(format, a...)}
}

// NotFound refuses a request for something that does not exist.
func NotFound(format string, a ...any) error {
	return &Refusal{CodeNotFound, fmt.Sprintf(format, a...)}
}

// Conflict refuses a request that the present state no longer allows.
func Conflict(format string, a ...any) error {
	return &Refusal{CodeConflict, fmt.Sprintf(format, a...)}
}

// Unavailable refuses a request that may work later.
func Unavailable(format string, a ...any) error {
	return &Refusal{CodeUnavailable, fmt.Sprintf(format, a...)}
}

// CodeOf returns the code of the refusal in err, or 0 if there is none.
func CodeOf(err error) Code {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r.Code
	}
	return 0
}

// NotCounted is what a person is told of an error that is no Refusal.
const NotCounted = "Deputy could not check or record that, so it does not count. Its database or a source may be down. Try again in a moment."

// Package hint attaches the next step to an error.
//
//	return hint.Errorf("there is no project %q", name).Next("See your projects with: agentuser list")
//
// The step survives wrapping with %w and crossing a socket, and the command
// line prints it under the message. So does the code of a Coded error, by which
// errors.Is knows it on the other side.
package hint

import (
	"errors"
	"fmt"
)

// Error is a failure together with what to do about it.
type Error struct {
	err  error
	next string
}

// Errorf makes an error as fmt.Errorf does, ready for Next.
func Errorf(format string, args ...any) *Error {
	return &Error{err: fmt.Errorf(format, args...)}
}

// Next returns the error with its next step: a full sentence, which ends with
// the command to type if there is one.
func (e *Error) Next(format string, args ...any) error {
	return &Error{err: e.err, next: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.err.Error() }

// Unwrap returns the failure without the step.
func (e *Error) Unwrap() error { return e.err }

// Of returns the outermost next step in err's chain, or "".
func Of(err error) string {
	var e *Error
	for errors.As(err, &e) {
		if e.next != "" {
			return e.next
		}
		err = e.err
	}
	return ""
}

// codedError is an error that callers tell apart from others.
type codedError struct{ code, message string }

// Coded makes an error that errors.Is matches with any other of the same code.
func Coded(code, message string) error { return &codedError{code, message} }

func (e *codedError) Error() string { return e.message }

func (e *codedError) Is(target error) bool {
	other, ok := target.(*codedError)
	return ok && e.code != "" && other.code == e.code
}

// Failure is an error in the form that crosses a socket.
type Failure struct {
	Code    string `json:"code,omitempty"`
	Message string `json:"message"`
	Next    string `json:"next,omitempty"`
}

// Pack turns an error into a Failure, and nil into nil.
func Pack(err error) *Failure {
	if err == nil {
		return nil
	}
	f := &Failure{Message: err.Error(), Next: Of(err)}
	if coded, ok := errors.AsType[*codedError](err); ok {
		f.Code = coded.code
	}
	return f
}

// Err undoes Pack. Only the text, the code and the step come back, not the error's type.
func (f *Failure) Err() error {
	if f == nil {
		return nil
	}
	return &Error{err: Coded(f.Code, f.Message), next: f.Next}
}

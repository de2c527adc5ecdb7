package processor

import (
	"errors"
	"fmt"
	"time"
)

// Error is the failure of one record. It either stops the app or is stored as
// a dead letter. Its text names the record's position, never its contents.
type Error struct {
	Position
	// Step names the step of the topology that failed.
	Step string
	// Key, Value and Headers are those of the record as it was read. A nil
	// Key or Value was null.
	Key, Value []byte
	Headers    []Header
	// Time is the record's event time, or zero if it had none.
	Time time.Time
	Err  error
}

// Error names the position, the step and the cause.
func (e *Error) Error() string {
	return fmt.Sprintf("%v: %s: %v", e.Position, e.Step, e.Err)
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Transient marks err as a failure that will pass, such as a timeout. The work
// is retried with backoff for as long as it takes, and never becomes a dead
// letter. Transient(nil) is nil.
func Transient(err error) error {
	if err == nil {
		return nil
	}
	return transientError{err}
}

// IsTransient reports whether err was marked by [Transient], or wraps an error
// whose Transient method returns true.
func IsTransient(err error) bool {
	t, ok := errors.AsType[interface {
		error
		Transient() bool
	}](err)
	return ok && t.Transient()
}

type transientError struct{ error }

func (transientError) Transient() bool { return true }
func (e transientError) Unwrap() error { return e.error }

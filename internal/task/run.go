package task

import (
	"bytes"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/penstock-go/penstock/internal/align"
	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/processor"
)

// ErrRedo says that a failure left traces in the open epoch. The task must be
// dropped, and the next one made careful: it will meet the same failure, and be
// able to undo it.
var ErrRedo = errors.New("the open epoch must be redone")

// Limits are a task's share of the memory budget, in bytes.
type Limits struct{ Epoch, Cache int }

// Pause is why [Task.Run] returned.
type Pause int

// The pauses.
const (
	Interrupted Pause = iota
	Full              // the epoch must be sealed
	Waiting           // an input is lagging
	Idle              // every input is at its end
)

// Run processes records until it can't go on or interrupt is set. With Waiting
// it returns the index of the input that it waits for.
//
// After an error that [Failed] recognises the task stands just before the
// failed record, and can be sealed or run again. After any other it is broken.
func (t *Task) Run(now time.Time, limits Limits, interrupt *atomic.Bool) (Pause, int, error) {
	latest := int64(1<<63 - 1)
	if t.config.MaxFuture > 0 {
		latest = now.Add(t.config.MaxFuture).UnixMilli()
	}
	for !interrupt.Load() {
		i, choice, err := align.Choose(t.inputs)
		switch {
		case err != nil:
			return 0, 0, fmt.Errorf("read topic %q partition %d at offset %d: %w", t.config.ID.Topics[i], t.config.ID.Partition, t.inputs[i].Next, err)
		case t.muted && t.replayed(), t.Size() >= limits.Epoch:
			return Full, 0, nil
		case choice == align.Lagging:
			return Waiting, i, nil
		case choice == align.Idle:
			return Idle, 0, nil
		}
		if err := t.process(i, latest); err != nil {
			return 0, 0, err
		}
		if t.tables.Grown() {
			t.tables.Trim(limits.Cache)
		}
	}
	return Interrupted, 0, nil
}

// Failed returns the record's failure behind an error from Run, if that is what it is.
func Failed(err error) (*processor.Error, bool) {
	failure, ok := err.(*processor.Error) //nolint:errorlint // a wrapped one is not Run's own
	return failure, ok
}

// replayed reports whether a muted task has reached its committed offset.
func (t *Task) replayed() bool { return t.inputs[0].Next >= t.config.Committed.Inputs[0].Next }

// process applies all of one record's effects, or none.
func (t *Task) process(input int, latest int64) error {
	in := t.inputs[input]
	t.origin = origin{input, &in.Head}
	eventTime, dead, size := t.eventTime, len(t.dead), t.size

	err := t.deliver(latest)
	if fault := t.fault(err); fault != nil {
		return fault
	}
	if err == nil {
		t.keep()
		in.Consume()
		return nil
	}

	t.eventTime, t.dead, t.size = eventTime, t.dead[:dead], size
	t.dropStaged()
	t.sinks.drop()
	if !t.tables.Undo() {
		return ErrRedo
	}
	failure := t.failure(err)
	// A muted record that fails did so before, and was set aside then.
	if processor.IsTransient(err) || !t.muted && !t.config.Accept(&failure) {
		return &failure
	}
	t.setAside(failure)
	in.Consume()
	return nil
}

func (t *Task) deliver(latest int64) (err error) {
	defer catch(&err)
	record := t.origin.record
	t.Step = 0
	if record.Time > latest && !t.muted {
		return t.Unrepeatable(fmt.Errorf("timestamp %s is more than %v ahead of the clock; mend the producer, or raise Config.MaxFuture",
			Time(record.Time).Format(time.RFC3339), t.config.MaxFuture))
	}
	t.eventTime = max(t.eventTime, record.Time)
	for _, read := range t.readers[t.origin.input] {
		if err := read(record); err != nil {
			return err
		}
	}
	return t.tables.Keep()
}

// keep moves what the running step's origin caused into the open epoch.
func (t *Task) keep() {
	t.keepStaged()
	if t.sinks.pending {
		t.sinks.keep(t)
	}
}

// fault returns the error that breaks the task, if err or a store has one.
func (t *Task) fault(err error) error {
	if err == nil {
		return t.tables.Err()
	}
	if fault, ok := errors.AsType[cache.Fault](err); ok {
		return fault
	}
	return t.tables.Err()
}

// Refuse makes a dead letter of the record being processed, which the step
// can't use. Unlike an error, it leaves the record's other effects standing.
func (t *Task) Refuse(step StepID, cause error) {
	t.Step = step
	t.setAside(t.failure(cause))
}

func (t *Task) setAside(letter processor.Error) {
	if !t.muted {
		t.dead = append(t.dead, letter)
		t.size += len(letter.Key) + len(letter.Value) + len(t.origin.record.Headers) + 256
	}
}

func (t *Task) failure(cause error) processor.Error {
	r := t.origin.record
	var stamp time.Time
	if r.Time >= 0 {
		stamp = Time(r.Time)
	}
	return processor.Error{
		Position: t.Source(), Step: t.steps[t.Step], Err: cause, Time: stamp,
		Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value), Headers: wire.DecodeHeaders[processor.Header](r.Headers),
	}
}

// Catch runs user code, and returns its panic as an error.
func Catch(f func() error) (err error) {
	defer catch(&err)
	return f()
}

func catch(err *error) {
	switch p := recover().(type) {
	case nil:
	case cache.Fault:
		*err = p
	case error:
		*err = fmt.Errorf("panic: %w\n%s", p, debug.Stack())
	default:
		*err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
	}
}

// Time returns a timestamp as user code sees it.
func Time(millis int64) time.Time { return time.UnixMilli(millis).UTC() }

// Fatal returns an error that stops the app whatever its dead-letter policy,
// because the fault is in the program and not in one record.
func Fatal(format string, args ...any) error { return cache.Misuse(format, args...) }

// Unrepeatable returns the error for a failure that a replay would not meet
// again. With local stores it can't be a dead letter, or rebuilt state would
// hold a record that the first run left out.
func (t *Task) Unrepeatable(err error) error {
	if err == nil || !t.config.Local {
		return err
	}
	failure := t.failure(err)
	return Fatal("%w", &failure)
}

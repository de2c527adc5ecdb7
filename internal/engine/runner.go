package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/backoff"
	"github.com/penstock-go/penstock/internal/commit"
	"github.com/penstock-go/penstock/internal/fetch"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/internal/topics"
	"github.com/penstock-go/penstock/processor"
)

// runner is the goroutine of one assignment of one task.
type runner struct {
	*session
	stage    *plan.Stage
	id       checkpoint.Task
	inputs   []plan.Input
	pipeline *commit.Pipeline
	previous atomic.Pointer[runner] // of the same task, until it has finished

	// working ends when the task should commit what it has done, and stop.
	working     context.Context
	stopWorking context.CancelFunc
	// owned is false, and owning has ended, once the task may commit no more.
	owned      atomic.Bool
	owning     context.Context
	stopOwning context.CancelFunc
	// passedOn says that the task may have another owner by now.
	passedOn atomic.Bool

	interrupt, sealWanted atomic.Bool
	wake, done            chan struct{}
	mail                  mailbox
	paused                []atomic.Bool // for each input

	report report
	busy   busy
	hand   task.InHand
	last   atomic.Pointer[checkpoint.Checkpoint] // as committed
	// unmirrored is last, until the group has a copy.
	unmirrored atomic.Pointer[checkpoint.Checkpoint]
	// readFrom is where the first input was read from at the last opening.
	readFrom   atomic.Int64
	epochBytes atomic.Int64 // open or in flight
	tracer     task.Tracer  // of this opening, or nil

	// What one opening passes on to the next.
	alone, redo  bool
	greeted      bool // the listener knows of the assignment
	regreet      bool
	seekFailure  error // of the last seek's commit
	certain      bool  // last is what is committed, and all that was done
	moved        bool  // by a seek, since the task opened
	carefulUntil time.Time
	retry        backoff.Backoff
	fenced       []time.Time
}

// careful is how long a task stays able to undo a record, after one needed it.
const careful = 30 * time.Second

func (s *session) startRunner(key taskKey, previous *runner) *runner {
	id := s.layout.Task(key.stage, key.partition)
	r := &runner{
		session: s, stage: key.stage, id: id, pipeline: s.pipeline(key.stage, id),
		wake: make(chan struct{}, 1), done: make(chan struct{}), paused: make([]atomic.Bool, len(id.Topics)),
		retry: backoff.Backoff{Min: 20 * time.Millisecond, Max: 2 * time.Second},
	}
	for _, topic := range id.Topics {
		r.inputs = append(r.inputs, key.stage.Input(id.App, topic))
	}
	r.owning, r.stopOwning = context.WithCancel(s.commits)
	r.working, r.stopWorking = context.WithCancel(r.owning)
	r.owned.Store(true)
	r.previous.Store(previous)
	s.pauses.apply(r)
	dismissed := s.keepers[key].dismiss()
	go func() {
		defer close(r.done)
		if dismissed(); previous != nil {
			<-previous.done // its commit may be in flight, and it has the same stores
			r.previous.Store(nil)
		}
		if err := r.run(); err != nil {
			s.Failed(err)
		}
		if err := r.farewell(); err != nil {
			s.Failed(err)
		}
	}()
	return r
}

func (r *runner) signal() { fetch.Signal(r.wake) }

// nudge makes the runner look up from its records.
func (r *runner) nudge() {
	r.interrupt.Store(true)
	r.signal()
}

// finish has the runner commit what is done, and stop.
func (r *runner) finish() {
	r.stopWorking()
	r.nudge()
}

// lose has the runner drop all that is not committed, and stop.
func (r *runner) lose() {
	r.owned.Store(false)
	r.stopOwning()
	r.nudge()
}

func (r *runner) finished() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// run opens the task again and again. That is the one way back from an abort,
// an unknown outcome, a fence or a record that left traces.
func (r *runner) run() error {
	for r.working.Err() == nil {
		err := r.openAndWork()
		if err == nil || errors.Is(err, errOutdated) || !r.owned.Load() {
			return nil
		}
		if fatal := r.judge(err); fatal != nil {
			if r.stage.HasPattern() && errors.Is(r.survey(r.working, r.id.Topics), errOutdated) {
				return nil // a topic that matched was deleted under the task
			}
			return fatal
		}
	}
	return nil
}

// judge returns the error that stops the app, or waits until the task may open again.
func (r *runner) judge(err error) error {
	failure, ofRecord := task.Failed(err)
	switch {
	case errors.Is(err, errListener):
		if r.working.Err() != nil && errors.Is(err, context.Canceled) {
			return nil
		}
		return fmt.Errorf("task %v: %w", r.id, err)
	case errors.Is(err, errMoved):
		return nil
	case errors.Is(err, task.ErrRedo):
		r.redo = true
		return nil
	case r.working.Err() != nil && errors.Is(err, context.Canceled):
		return nil
	case errors.Is(err, checkpoint.ErrFenced):
		if r.fencedTooOften() {
			return fmt.Errorf("task %v is fenced again and again, so another process is running it; give each partition to one process: %w", r.id, err)
		}
	case errors.Is(err, commit.ErrShared), errors.Is(err, checkpoint.ErrUnknown), processor.IsTransient(err):
	case topics.Is(err, kerr.OffsetOutOfRange): // opening tells a real gap from a purge by a newer owner
	case ofRecord:
		return r.adviseSkip(failure)
	case errors.Is(err, task.ErrDiverged):
		return fmt.Errorf("task %v: %w, or %s", r.id, err, plan.StartOver(r.id.App))
	default:
		if at, ok := task.Blamed(err); ok {
			err = r.withSkip(err, at)
		}
		return fmt.Errorf("task %v: %w", r.id, err)
	}
	r.alone = true
	r.report.failed(err)
	r.config.Log.Warn("opening a task again", "task", r.id.String(), "error", err)
	r.retry.Wait(r.working)
	return nil
}

// fencedTooOften counts a fence. In a group a few are usual, until the member
// hears that it was evicted.
func (r *runner) fencedTooOften() bool {
	limit := 5
	if r.member != nil {
		limit = 30
		if r.member.Identity().ID == "" {
			return false
		}
	}
	now := time.Now()
	r.fenced = append(slices.DeleteFunc(r.fenced, func(t time.Time) bool { return now.Sub(t) > time.Minute }), now)
	return len(r.fenced) >= limit
}

func (r *runner) openAndWork() error {
	r.report.enter(Restoring)
	tracer, opened := r.telemetry.Opening(r.id)
	r.tracer = tracer
	o, err := r.open()
	if opened(err); err != nil {
		return err
	}
	defer o.close()
	r.mail.open()
	err = o.work()
	switch {
	case !r.owned.Load():
		r.mail.close(ErrNotAssigned)
	case r.certain:
		r.mail.close(nil)
	default:
		r.mail.close(err)
	}
	return err
}

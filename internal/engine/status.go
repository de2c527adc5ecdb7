package engine

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/fetch"
	"github.com/penstock-go/penstock/internal/group"
	"github.com/penstock-go/penstock/internal/task"
)

// State is what a task is doing.
type State int

// The states.
const (
	Assigned State = iota
	Restoring
	Running
)

// Status is a task at one moment.
type Status struct {
	Task      checkpoint.Task
	State     State
	Inputs    []InputStatus
	Stores    []StoreStatus // while their changelogs are read
	EventTime time.Time
	WaitingOn string
	Err       error
}

// InputStatus is one input of a task at one moment.
type InputStatus struct {
	Topic                    string
	Committed, Position, End int64
	Skipped                  int64
	Paused, Full, Internal   bool
}

// Membership returns the instance's place in its group.
func (e *Engine) Membership() group.Status {
	if s := e.current.Load(); s != nil && s.member != nil {
		return s.member.Status()
	}
	return group.Status{Generation: -1}
}

// Status returns the tasks that are assigned to this instance.
func (e *Engine) Status() (tasks []Status) {
	for _, r := range e.runners(nil) {
		tasks = append(tasks, r.status())
	}
	slices.SortFunc(tasks, func(a, b Status) int { return compareTasks(a.Task, b.Task) })
	return tasks
}

func compareTasks(a, b checkpoint.Task) int {
	return cmp.Or(cmp.Compare(a.Stage, b.Stage), cmp.Compare(a.Partition, b.Partition))
}

// report is what a runner shows of itself to other goroutines.
type report struct {
	mu        sync.Mutex
	state     State
	inputs    []InputStatus
	restoring followers
	eventTime int64
	cursors   []*fetch.Cursor // while it runs
	awaited   *fetch.Cursor
	pause     task.Pause // why it is awaited
	err       error
}

func (r *report) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *report) enter(state State) {
	r.update(func() { r.state, r.cursors, r.awaited = state, nil, nil })
}

// failed reports whether the task had failed already since its last commit.
func (r *report) failed(err error) (known bool) {
	r.update(func() { known, r.err = r.err != nil, err })
	return known
}

func (r *report) timeIs(eventTime int64) { r.update(func() { r.eventTime = eventTime }) }

func (r *report) recovered() { r.update(func() { r.err = nil }) }

func (r *report) opened(id checkpoint.Task, inputs []task.Input) {
	r.update(func() {
		r.inputs = nil
		for i, in := range inputs {
			r.inputs = append(r.inputs, InputStatus{Topic: id.Topics[i], Committed: in.Start, Position: in.Start, End: in.End, Skipped: in.Progress.Skipped})
		}
	})
}

func (r *report) running(t *task.Task, cursors []*fetch.Cursor, awaited *fetch.Cursor, pause task.Pause) {
	r.update(func() {
		r.pause = pause
		if r.state, r.cursors, r.awaited = Running, cursors, awaited; t.Muted() {
			r.state = Restoring
		}
		for i := range r.inputs {
			r.inputs[i].Position = t.Position(i)
		}
	})
}

// resumed ends a wait. Only when the task pauses again is it known whether another begins.
func (r *report) resumed() { r.update(func() { r.awaited = nil }) }

func (r *report) committed(positions []checkpoint.Position) {
	r.update(func() {
		for i, p := range positions {
			in := &r.inputs[i]
			if p.Next < in.Committed { // a seek
				in.Position = p.Next
			}
			in.Committed, in.Position = p.Next, max(in.Position, p.Next)
		}
	})
}

func (r *runner) status() Status {
	s := r.report.status(r.id, r.paused)
	for i := range s.Inputs {
		s.Inputs[i].Paused, s.Inputs[i].Internal = r.paused[i].Load(), !r.inputs[i].External
	}
	return s
}

func (r *report) status(id checkpoint.Task, held []atomic.Bool) Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := Status{Task: id, State: r.state, Stores: r.restoring.status(), Err: r.err}
	if r.eventTime > 0 {
		s.EventTime = task.Time(r.eventTime)
	}
	for i, c := range r.cursors {
		r.inputs[i].End, r.inputs[i].Full = max(r.inputs[i].End, c.End()), c.Paused()
		s.Err = cmp.Or(s.Err, c.Trouble())
		// What the task waits for may have come, although it has yet to look.
		over := r.pause == task.Waiting && c.Ready() || r.pause == task.Held && !held[i].Load()
		if c == r.awaited && len(r.cursors) > 1 && !over {
			s.WaitingOn = id.Topics[i]
		}
	}
	s.Inputs = slices.Clone(r.inputs)
	return s
}

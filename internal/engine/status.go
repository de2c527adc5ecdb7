package engine

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/fetch"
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
	EventTime time.Time
	WaitingOn string
	Err       error
}

// InputStatus is one input of a task at one moment.
type InputStatus struct {
	Topic          string
	Committed, End int64
	Paused         bool
}

// Status returns the tasks that are assigned to this instance.
func (e *Engine) Status() []Status {
	s := e.current.Load()
	if s == nil {
		return nil
	}
	var tasks []Status
	for _, r := range s.selectRunners(all) {
		if r.owned.Load() {
			tasks = append(tasks, r.report.status(r.id))
		}
	}
	slices.SortFunc(tasks, func(a, b Status) int {
		return cmp.Or(cmp.Compare(a.Task.Stage, b.Task.Stage), cmp.Compare(a.Task.Partition, b.Task.Partition))
	})
	return tasks
}

// report is what a runner shows of itself to other goroutines.
type report struct {
	mu        sync.Mutex
	state     State
	inputs    []InputStatus
	eventTime int64
	cursors   []*fetch.Cursor // while it runs
	awaited   *fetch.Cursor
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

func (r *report) failed(err error) { r.update(func() { r.err = err }) }

func (r *report) opened(c task.Config, ends []int64) {
	r.update(func() {
		r.inputs, r.eventTime = nil, c.Time
		for i, input := range c.Inputs {
			r.inputs = append(r.inputs, InputStatus{Topic: c.ID.Topics[i], Committed: input.Start, End: ends[i]})
		}
	})
}

func (r *report) running(replaying bool, cursors []*fetch.Cursor, awaited *fetch.Cursor) {
	r.update(func() {
		if r.state, r.cursors, r.awaited = Running, cursors, awaited; replaying {
			r.state = Restoring
		}
	})
}

func (r *report) committed(s *task.Sealed) {
	r.update(func() {
		r.eventTime, r.err = s.Time, nil
		for i, p := range s.To.Inputs {
			r.inputs[i].Committed = p.Next
		}
	})
}

func (r *report) status(id checkpoint.Task) Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := Status{Task: id, State: r.state, Err: r.err}
	if r.eventTime > 0 {
		s.EventTime = task.Time(r.eventTime)
	}
	for i, c := range r.cursors {
		r.inputs[i].End, r.inputs[i].Paused = max(r.inputs[i].End, c.End()), c.Paused()
		s.Err = cmp.Or(s.Err, c.Trouble())
		if c == r.awaited && len(r.cursors) > 1 {
			s.WaitingOn = id.Topics[i]
		}
	}
	s.Inputs = slices.Clone(r.inputs)
	return s
}

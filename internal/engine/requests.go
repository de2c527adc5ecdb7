package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/penstock-go/penstock/internal/plan"
)

// ErrNotAssigned says that a partition is not, or no longer, this instance's.
var ErrNotAssigned = errors.New("the partition is not assigned to this instance")

// Seek is a new position for one partition.
type Seek struct {
	Topic     string
	Partition int32
	To        plan.Target
	Reapply   bool
}

// request asks a runner to commit what it has done, and then to seek, unless
// that is nil.
type request struct {
	ctx   context.Context
	seek  *Seek
	reply chan error
}

// mailbox is the requests that a runner has yet to take.
type mailbox struct {
	mu      sync.Mutex
	waiting []request
	working bool  // the task may have work to commit
	outcome error // of its last work, while it has none
}

// ask returns a channel for the outcome.
func (r *runner) ask(ctx context.Context, seek *Seek) <-chan error {
	m, q := &r.mail, request{ctx, seek, make(chan error, 1)}
	m.mu.Lock()
	defer m.mu.Unlock()
	if seek == nil && !m.working {
		q.reply <- m.outcome
	} else {
		m.waiting = append(m.waiting, q)
		r.nudge()
	}
	return q.reply
}

func (r *runner) answer(ctx context.Context, reply <-chan error) (err error) {
	select {
	case err = <-reply:
	case <-ctx.Done():
		err = ctx.Err()
	case <-r.done:
		if err = ErrNotAssigned; len(reply) > 0 {
			err = <-reply
		}
	}
	if err != nil {
		return fmt.Errorf("task %v: %w", r.id, err)
	}
	return nil
}

func (m *mailbox) open() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.working = true
}

func (m *mailbox) take() (taken []request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	taken, m.waiting = m.waiting, nil
	return taken
}

// close answers the requests for a commit with how the task's work has ended.
// Seeks wait for its next opening.
func (m *mailbox) close(outcome error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.working, m.outcome = false, outcome
	m.waiting = slices.DeleteFunc(m.waiting, func(q request) bool {
		if q.seek == nil {
			q.reply <- outcome
		}
		return q.seek == nil
	})
}

// serve carries out requests.
func (o *opening) serve(requests []request) error {
	failure := o.drain()
	for _, q := range requests {
		switch {
		case failure != nil || q.seek == nil:
			q.reply <- failure
		case q.ctx.Err() == nil:
			q.reply <- o.seek(q.ctx, *q.seek)
		}
	}
	if failure == nil && o.moved {
		return errMoved
	}
	return failure
}

// Commit returns once the tasks of some inputs have committed what they have done.
func (e *Engine) Commit(ctx context.Context, s Selection) error {
	err := e.check(s)
	if err != nil {
		return err
	}
	replies := map[*runner]<-chan error{}
	for _, r := range e.runners(s) {
		replies[r] = r.ask(ctx, nil)
	}
	for r, reply := range replies {
		err = errors.Join(err, r.answer(ctx, reply))
	}
	return err
}

// RequestCommit has the tasks of some inputs seal their epochs.
func (e *Engine) RequestCommit(s Selection) error {
	if err := e.check(s); err != nil {
		return err
	}
	for _, r := range e.runners(s) {
		r.sealWanted.Store(true)
		r.nudge()
	}
	return nil
}

// Seek commits a new position.
func (e *Engine) Seek(ctx context.Context, s Seek) error {
	of := Selection{{s.Topic, []int32{s.Partition}}}
	if err := e.check(of); err != nil {
		return err
	}
	runners := e.runners(of)
	if len(runners) == 0 {
		return fmt.Errorf("topic %q partition %d: %w", s.Topic, s.Partition, ErrNotAssigned)
	}
	r := runners[0]
	if lent, err := r.seekOnLoan(ctx, s); lent {
		return err
	}
	return r.answer(ctx, r.ask(ctx, &s))
}

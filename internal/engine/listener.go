package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/penstock-go/penstock/internal/task"
)

// Listener is the user's. Any of its callbacks may be nil.
type Listener struct{ Assigned, Revoked, Lost Callback }

// Callback is told of one task.
type Callback func(context.Context, Status) error

var errListener = errors.New("the listener failed")

// A loan travels in a callback's context. The runner is waiting for that
// callback and can serve no request, so the callback seeks in its stead.
type loan struct {
	mu     sync.Mutex
	runner *runner // nil once the callback has returned
}

type loanKey struct{}

func (l *loan) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.runner = nil
}

// seekOnLoan reports false unless ctx has a runner on loan.
func (r *runner) seekOnLoan(ctx context.Context, s Seek) (lent bool, err error) {
	l, ok := ctx.Value(loanKey{}).(*loan)
	if !ok {
		return false, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch l.runner {
	case nil:
		return false, nil
	case r:
		return true, r.seek(ctx, s)
	}
	// That task may be in a callback too, waiting for this one.
	return true, fmt.Errorf("a listener may seek only in the task that it is told of, %v, and not in %v", l.runner.id, r.id)
}

func (r *runner) tell(ctx context.Context, name string, callback Callback) error {
	if callback == nil {
		return nil
	}
	loan := &loan{runner: r}
	defer loan.end()
	ctx = context.WithValue(ctx, loanKey{}, loan)
	defer r.busy.enter()()
	r.hand.Offset.Store(-1)
	if err := task.Catch(func() error { return callback(ctx, r.status()) }); err != nil {
		return fmt.Errorf("%w in %s: %w", errListener, name, err)
	}
	return nil
}

// greet tells the listener of the task: once for each assignment, and again if a
// seek that it made could not be committed.
func (r *runner) greet() error {
	if r.greeted && !r.regreet {
		return nil
	}
	r.greeted, r.seekFailure = true, nil
	err := r.tell(r.working, "OnAssigned", r.config.Listener.Assigned)
	r.regreet = r.seekFailure != nil
	return cmp.Or(r.seekFailure, err)
}

// farewell tells the listener how the assignment has ended.
func (r *runner) farewell() error {
	var err error
	switch {
	case !r.greeted:
	case r.owned.Load() && r.certain:
		err = r.tell(r.owning, "OnRevoked", r.config.Listener.Revoked)
	default:
		r.lose()
		err = r.tell(r.commits, "OnLost", r.config.Listener.Lost)
	}
	if err != nil {
		return fmt.Errorf("task %v: %w", r.id, err)
	}
	return nil
}

package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/penstock-go/penstock/internal/task"
)

// Listener is the user's. Any of its callbacks may be nil.
type Listener struct{ Assigned, Revoked, Lost Callback }

// Callback is told of one task.
type Callback func(context.Context, Status) error

var errListener = errors.New("the listener failed")

// listening marks the context of a callback with the runner that waits for it.
type listening struct{}

func (r *runner) tell(ctx context.Context, name string, callback Callback) error {
	if callback == nil {
		return nil
	}
	ctx, cancel := context.WithCancel(context.WithValue(ctx, listening{}, r))
	defer cancel() // so that no goroutine that it started can still pass for it
	defer r.busy.enter()()
	r.hand.Offset.Store(-1)
	if err := task.Catch(func() error { return callback(ctx, r.status()) }); err != nil {
		return fmt.Errorf("%w in %s: %w", errListener, name, err)
	}
	return nil
}

// greet tells the listener of the task, once for each assignment.
func (r *runner) greet() error {
	if r.greeted {
		return nil
	}
	r.greeted = true
	return r.tell(r.working, "OnAssigned", r.config.Listener.Assigned)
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

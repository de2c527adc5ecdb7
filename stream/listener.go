package stream

import (
	"context"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/engine"
)

// Listener is told when the instance gains and loses tasks. For each task it
// gets OnAssigned, and later one of the other two. Calls for different tasks
// come at once, each on its task's goroutine. Any function may be nil, and an
// error or a panic stops the app.
type Listener struct {
	// OnAssigned runs when the task's stores are restored, before its first
	// record. It may call [App.Pause], and [App.Seek] in its own task. If that
	// seek can't be committed, it is called again.
	OnAssigned func(context.Context, Assignment) error
	// OnRevoked runs after the task's last commit, and before the next owner
	// opens it. Its context ends with [Config.StopTimeout]. It may call [App.Seek].
	OnRevoked func(context.Context, Assignment) error
	// OnLost runs when the task ends without that last commit. Another instance
	// may have it already, and more may be committed than is shown.
	OnLost func(context.Context, Assignment)
}

// Assignment is a task, as a [Listener] sees it.
type Assignment struct {
	Task checkpoint.Task
	// Inputs has partition Task.Partition of each topic, with its committed offset.
	Inputs []InputStatus
}

func (l Listener) forEngine() engine.Listener {
	adapt := func(f func(context.Context, Assignment) error) engine.Callback {
		if f == nil {
			return nil
		}
		return func(ctx context.Context, s engine.Status) error {
			return f(ctx, Assignment{s.Task, taskStatus(s).Inputs})
		}
	}
	adapted := engine.Listener{Assigned: adapt(l.OnAssigned), Revoked: adapt(l.OnRevoked)}
	if l.OnLost != nil {
		adapted.Lost = adapt(func(ctx context.Context, a Assignment) error {
			l.OnLost(ctx, a)
			return nil
		})
	}
	return adapted
}

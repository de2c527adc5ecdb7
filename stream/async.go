package stream

import (
	"context"
	"time"

	"github.com/penstock-go/penstock/internal/calls"
	"github.com/penstock-go/penstock/internal/operator"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/serde"
)

// AsyncOption changes how [Stream.Async] runs its calls.
type AsyncOption struct{ apply func(*task.Calls) }

// PerKey runs the calls of each key one at a time, in input order. Null and
// empty keys count as one key.
func PerKey() AsyncOption { return AsyncOption{func(c *task.Calls) { c.PerKey = true }} }

// CallTimeout ends the context of a call after d. A call that then fails is tried
// again, since a slow service is no fault of the record.
func CallTimeout(d time.Duration) AsyncOption {
	return AsyncOption{func(c *task.Calls) { c.Timeout = d }}
}

// Async is [Stream.Map] for a slow function, of which up to limit calls run at once
// in a process, however few partitions it has. Results keep the order of the input,
// and no offset or state is committed past a record whose call is unfinished.
//
// Results take effect exactly once, but calls are made at least once: see
// [IdempotencyKey]. A transient error is retried without holding other calls up.
// The context ends when the task stops.
//
// If s comes from a step with state or from another Async, it first passes
// through a repartition topic with this step's name.
func (s Stream[K, V]) Async[R any](name string, limit int, f func(context.Context, K, V) (R, error), options ...AsyncOption) Stream[K, R] {
	g, step := s.out.graph, &task.Calls{Name: name, Limit: limit}
	n := named(g, "Async", name)
	needFunc(g, n.Label, f)
	for _, option := range options {
		if option.apply != nil {
			option.apply(step)
		}
	}
	if limit < 1 || step.Timeout < 0 {
		g.Faultf("%s: the limit must be at least 1, and the timeout not negative", n.Label)
	}
	if step.PerKey && s.rekeyed != "" || s.out.node.Follows(func(n *plan.Node) bool { return n.Async || len(n.Stores) > 0 || n.Late }) {
		s = s.through(name, 0)
	}
	var keys serde.Codec[K]
	if step.PerKey {
		keys = resolve(g, name, s.codecs.Keys, true)
	}
	var copies operator.Codecs[K, V]
	if s.borrowed {
		copies = s.copyCodecs(name)
	}
	n.Async = true
	out := withValues(s, then(s.out, n, func(t *task.Task, id task.StepID, next task.Next[K, R]) task.Next[K, V] {
		return operator.Copy(t, id, copies, operator.Async(t, id, step, keys, f, next))
	}))
	out.borrowed = true // a result is passed on again if a later step has to be retried
	return out
}

// IdempotencyKey returns 32 hexadecimal digits for the call of a [Stream.Async] step
// that got ctx. They are the same whenever that call is made again for the same
// input record, and different for every other call. Outside a call it is empty.
func IdempotencyKey(ctx context.Context) string { return calls.Key(ctx) }

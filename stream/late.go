package stream

import (
	"time"

	"github.com/penstock-go/penstock/internal/opaque"
	"github.com/penstock-go/penstock/internal/operator"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
)

// ErrLate is the cause in the dead letter of a record that came too late.
var ErrLate = operator.ErrLate

// Late returns the records of s that come too late for a window, a join,
// Distinct, or a table with a history or a lookup in one, once for each such step
// that reads s itself. They are then no dead letters.
func (s Stream[K, V]) Late() Stream[K, V] {
	if s.out.late == nil {
		s.out.late = newOutlet[K, V](s.out.graph, &plan.Node{Label: "Late", Late: true, Parents: s.out.judges})
	}
	return s.via(s.out.late)
}

// lateWay builds the way out for a step's late records.
type lateWay[K, V any] = func(*task.Task, task.StepID) task.Next[K, V]

// readsLate reports whether a step takes the outlet's late records.
func (o *outlet[K, V]) readsLate() bool { return o.late != nil && len(o.late.consumers) > 0 }

// judgedBy notes that n refuses late records of s.
func (s Stream[K, V]) judgedBy(n *plan.Node) lateWay[K, V] {
	if s.out.judges = append(s.out.judges, n); s.out.late != nil {
		s.out.late.node.Parents = s.out.judges
	}
	return func(t *task.Task, step task.StepID) task.Next[K, V] {
		if s.out.readsLate() {
			return s.out.late.build(t)
		}
		return operator.RefuseLate[K, V](t, step, n.ClockIn(t))
	}
}

// Distinct drops a record if one with the same key has been passed on whose event
// time is less than within from its own. A record is late once event time is that
// far past it. Tombstones pass by, and a record without a key becomes a dead letter.
func (s Stream[K, V]) Distinct[N ~string](name N, within time.Duration, options ...store.Option) Stream[K, V] {
	id := string(name)
	n := named(s.out.graph, "Distinct", id)
	late := s.judgedBy(n)
	s = s.keyed(id)
	codecs := operator.Codecs[K, bool]{Keys: resolve(s.out.graph, id, s.codecs.Keys, true), Values: serde.Bool}
	spec := opaque.Open(derivedStore(id, codecs, append([]store.Option{store.TTL(within)}, options...)))
	noTableOptions(s.out.graph, n, spec)
	span := spec.TTL
	spec.TTL, spec.Format = 2*span, "distinct/v1 of "+spec.Format
	uses(n, id, spec)
	return s.via(then(s.out, n, func(t *task.Task, step task.StepID, next task.Next[K, V]) task.Next[K, V] {
		return operator.Distinct(t, step, spec, span, n.ClockIn(t), codecs.Keys, late(t, step), next)
	}))
}

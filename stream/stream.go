package stream

import (
	"cmp"

	"github.com/penstock-go/penstock/internal/operator"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/processor"
)

// Stream is a flow of records with keys K and values V. It may feed any number
// of steps, each of which sees every record.
type Stream[K, V any] struct {
	out *outlet[K, V]
	// codecs are inherited from upstream. Either is nil once its type has changed.
	codecs operator.Codecs[K, V]
	// rekeyed names the step since which records may lie on the wrong partition.
	rekeyed string
	// borrowed says that an earlier step may change a value after passing it on.
	borrowed bool
}

// A function that makes a result can return one of these in place of an error.
var (
	// Skip gives no result.
	Skip = operator.ErrSkip
	// Delete gives a tombstone.
	Delete = operator.ErrDelete
)

// via returns s with another outlet, and the same keys and values.
func (s Stream[K, V]) via(out *outlet[K, V]) Stream[K, V] {
	s.out = out
	return s
}

// withValues returns s with another outlet, which has other values.
func withValues[K, V, R any](s Stream[K, V], out *outlet[K, R]) Stream[K, R] {
	return Stream[K, R]{out, operator.Codecs[K, R]{Keys: s.codecs.Keys, Values: inherit[R](s.codecs.Values)}, s.rekeyed, s.borrowed}
}

// withKeys returns s with another outlet, which has the keys that a named step gave.
func withKeys[K, V, K2 any](s Stream[K, V], name string, out *outlet[K2, V]) Stream[K2, V] {
	return Stream[K2, V]{out, operator.Codecs[K2, V]{Keys: inherit[K2](s.codecs.Keys), Values: s.codecs.Values}, name, s.borrowed}
}

// passing marks a step that makes no tombstones of its own.
func passing(n *plan.Node) *plan.Node {
	n.Tombstones = plan.PassesTombstones
	return n
}

// Filter keeps the records for which f is true, and all tombstones.
func (s Stream[K, V]) Filter(f func(K, V) bool) Stream[K, V] {
	return s.via(then(s.out, passing(calling(s.out.graph, "Filter", f)), func(t *task.Task, step task.StepID, next task.Next[K, V]) task.Next[K, V] {
		return operator.Split(t, step, f, next, operator.FanOut[K, V](nil))
	}))
}

// Split sends each record one way, as f says. Tombstones go both ways.
func (s Stream[K, V]) Split(f func(K, V) bool) (yes, no Stream[K, V]) {
	n := passing(calling(s.out.graph, "Split", f))
	no = s.via(&outlet[K, V]{graph: s.out.graph, node: n})
	return s.via(then(s.out, n, func(t *task.Task, step task.StepID, next task.Next[K, V]) task.Next[K, V] {
		return operator.Split(t, step, f, next, no.out.build(t))
	})), no
}

// DropTombstones keeps the records that have a value.
func (s Stream[K, V]) DropTombstones() Stream[K, V] {
	return s.via(then(s.out, &plan.Node{Label: "DropTombstones", Tombstones: plan.DropsTombstones}, func(_ *task.Task, _ task.StepID, next task.Next[K, V]) task.Next[K, V] {
		return operator.DropTombstones(next)
	}))
}

// Peek calls f with each record. What f does is outside the commit, so it
// happens at least once.
func (s Stream[K, V]) Peek(f func(processor.Record[K, V])) Stream[K, V] {
	return s.via(then(s.out, passing(calling(s.out.graph, "Peek", f)), func(t *task.Task, step task.StepID, next task.Next[K, V]) task.Next[K, V] {
		return operator.Peek(t, step, f, next)
	}))
}

// Merge returns the records of s and others as one stream, with the codecs of
// s. Records of different topics come in the order of their event times.
func (s Stream[K, V]) Merge(others ...Stream[K, V]) Stream[K, V] {
	merged := s.via(newOutlet[K, V](s.out.graph, passing(&plan.Node{Label: "Merge"})))
	for _, part := range append([]Stream[K, V]{s}, others...) {
		if part.out.graph != s.out.graph {
			s.out.graph.Faultf("Merge: the streams belong to different topologies")
			continue
		}
		part.out.feed(merged.out.node, merged.out.build)
		merged.rekeyed = cmp.Or(merged.rekeyed, part.rekeyed)
		merged.borrowed = merged.borrowed || part.borrowed
		merged.codecs.Keys = either(merged.codecs.Keys, part.codecs.Keys)
		merged.codecs.Values = either(merged.codecs.Values, part.codecs.Values)
	}
	return merged
}

// Map replaces each value with what f returns, which may be [Skip] or [Delete].
// Tombstones pass by.
func (s Stream[K, V]) Map[R any](f func(K, V) (R, error)) Stream[K, R] {
	return withValues(s, then(s.out, calling(s.out.graph, "Map", f), func(t *task.Task, step task.StepID, next task.Next[K, R]) task.Next[K, V] {
		return operator.Map(t, step, f, next)
	}))
}

// FlatMap replaces each value with those that f emits before it returns.
// Tombstones pass by. All that one record causes may come to 32 MiB.
func (s Stream[K, V]) FlatMap[R any](f func(k K, v V, emit func(R)) error) Stream[K, R] {
	out := withValues(s, then(s.out, passing(calling(s.out.graph, "FlatMap", f)), func(t *task.Task, step task.StepID, next task.Next[K, R]) task.Next[K, V] {
		return operator.FlatMap(t, step, f, next)
	}))
	out.borrowed, out.out.node.Lends = true, true
	return out
}

// MapKey replaces each key that is not null, also that of a tombstone. The
// stream is repartitioned only if a later step keeps state by key.
func (s Stream[K, V]) MapKey[K2 any](name string, f func(K) K2) Stream[K2, V] {
	n := passing(named(s.out.graph, "MapKey", name))
	needFunc(s.out.graph, n.Label, f)
	return withKeys(s, name, then(s.out, n, func(t *task.Task, step task.StepID, next task.Next[K2, V]) task.Next[K, V] {
		return operator.MapKey(t, step, f, next)
	}))
}

// GroupBy gives each record the key that f returns. The stream is repartitioned
// only if a later step keeps state by key. A tombstone has nothing to make a key
// from, so it becomes a dead letter.
func (s Stream[K, V]) GroupBy[K2 any](name string, f func(K, V) K2) Stream[K2, V] {
	n := named(s.out.graph, "GroupBy", name)
	n.Tombstones = plan.DropsTombstones
	needFunc(s.out.graph, n.Label, f)
	return withKeys(s, name, then(s.out, n, func(t *task.Task, step task.StepID, next task.Next[K2, V]) task.Next[K, V] {
		return operator.GroupBy(t, step, f, next)
	}))
}

// Repartition passes the stream through an internal topic with n partitions,
// where each key lands as Java's partitioner would place it. With n zero, the
// topic is as wide as those that its keys meet, or else as its input.
func (s Stream[K, V]) Repartition(name string, n int32) Stream[K, V] {
	s.out.graph.Claim(name)
	if n < 0 {
		s.out.graph.Faultf("Repartition %s: the partition count %d is negative", name, n)
	}
	return s.through(name, n)
}

func (s Stream[K, V]) through(name string, n int32) Stream[K, V] {
	codecs := s.resolved(name)
	declared, topic := internalTopic(name, plan.Repartition, codecs)
	declared.Partitions = n
	write(s.out, declared, topic)
	return Stream[K, V]{out: read(s.out.graph, declared, topic), codecs: codecs}
}

// keyed returns s with each key on its own partition, for the named step.
func (s Stream[K, V]) keyed(step string) Stream[K, V] {
	if s.rekeyed == "" {
		return s
	}
	return s.through(s.rekeyed+"-"+step, 0)
}

package stream

import (
	"github.com/penstock-go/penstock/internal/opaque"
	"github.com/penstock-go/penstock/internal/operator"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
)

// Count counts each key's records in a store of that name. Like every
// aggregate, it makes a dead letter of a record without a key or a value.
func (s Stream[K, V]) Count[N ~string](name N, options ...store.Option) Table[K, int64] {
	return aggregate(s, string(name), counting[V](), options)
}

// Reduce folds each key's values with f, in a store of that name. F must be
// associative, and may change its first argument.
func (s Stream[K, V]) Reduce[N ~string](name N, f func(V, V) V, options ...store.Option) Table[K, V] {
	id := string(name)
	needFunc(s.out.graph, "Reduce "+id, f)
	// A key's first value becomes the accumulator, and other steps see it too.
	return aggregate(s.copied(id), id, reducing(f, s.codecs.Values), options)
}

// Aggregate folds each key's values with add, starting from A's zero value, in
// a store of that name. Add may change its first argument, and so may merge.
//
// Merge joins two partial aggregates, and may be nil. With it, records are
// combined before they are repartitioned, which is much faster; add then sees
// partial aggregates only.
func (s Stream[K, V]) Aggregate[A any](name string, add func(A, V) (A, error), merge func(A, A) A, options ...store.Option) Table[K, A] {
	needFunc(s.out.graph, "Aggregate "+name, add)
	return aggregate(s, name, aggregating(add, merge, s.codecs.Values), options)
}

// aggregation is how values V are folded into accumulators A.
type aggregation[V, A any] struct {
	step  string
	fold  operator.Fold[V, A]
	merge func(A, A) A   // nil if unknown
	codec serde.Codec[A] // nil for the default
	// amount and partialAmount are [operator.Folder.Amount], for values and for partial aggregates.
	amount        func(V) int64
	partialAmount func(A) int64
	// keepsValues says that an accumulator may point into the values folded.
	keepsValues bool
}

func counting[V any]() aggregation[V, int64] {
	return aggregation[V, int64]{
		step: "Count", codec: serde.Int64,
		fold:   func(n int64, _ bool, _ V) (int64, error) { return n + 1, nil },
		merge:  func(a, b int64) int64 { return a + b },
		amount: func(V) int64 { return 1 }, partialAmount: func(n int64) int64 { return n },
	}
}

func reducing[V any](f func(V, V) V, codec serde.Codec[V]) aggregation[V, V] {
	return aggregation[V, V]{step: "Reduce", merge: f, codec: codec, fold: func(acc V, fresh bool, v V) (V, error) {
		if fresh {
			return v, nil
		}
		return f(acc, v), nil
	}}
}

func aggregating[V, A any](add func(A, V) (A, error), merge func(A, A) A, values serde.Codec[V]) aggregation[V, A] {
	return aggregation[V, A]{
		step: "Aggregate", merge: merge, codec: inherit[A](values), keepsValues: true,
		fold: func(acc A, _ bool, v V) (A, error) { return add(acc, v) },
	}
}

func aggregate[K, V, A any](s Stream[K, V], name string, a aggregation[V, A], options []store.Option) Table[K, A] {
	g := s.out.graph
	n := named(g, a.step, name)
	codecs := operator.Codecs[K, A]{Keys: resolve(g, name, s.codecs.Keys, true), Values: resolve(g, name, a.codec, false)}
	if s.rekeyed == "" || a.merge == nil || chosen(options).EveryUpdate {
		s = s.keyed(name)
	}
	if a.keepsValues && mutable[A]() {
		s = s.owned(name)
	}
	values := operator.Folder[V, A]{Fold: a.fold, Amount: a.amount}
	if s.rekeyed == "" {
		return keep(s.out, n, name, codecs, values, options)
	}

	declared, topic := internalTopic(s.rekeyed+"-"+name, plan.Repartition, codecs)
	declared.CarryPartials()
	s.out.feed(g.Add(&plan.Node{Label: "combine into", Writes: declared}), func(t *task.Task) task.Next[K, V] {
		return operator.Combine(t, name, in(t, declared, topic), values)
	})
	partials := operator.Folder[A, A]{Fold: reducing(a.merge, codecs.Values).fold, Amount: a.partialAmount}
	return keep(read(g, declared, topic), n, name, codecs, partials, options)
}

// keep adds the step that holds an aggregate's store.
func keep[K, V, A any](from *outlet[K, V], n *plan.Node, name string, codecs operator.Codecs[K, A], fold operator.Folder[V, A], options []store.Option) Table[K, A] {
	def := derivedStore(name, codecs, options)
	spec := opaque.Open(def)
	uses(n, name, spec)
	noHistory(from.graph, n, spec)
	out := then(from, n, func(t *task.Task, step task.StepID, next task.Next[K, A]) task.Next[K, V] {
		return operator.Aggregate(t, step, spec, codecs.Keys, fold, next)
	})
	return storedTable(out, codecs, def)
}

// derivedStore declares a store that an operator maintains.
func derivedStore[K, V any](name string, codecs operator.Codecs[K, V], options []store.Option) store.Def[K, V] {
	def := store.New(name, codecs.Keys, codecs.Values, options...)
	spec := opaque.Open(def)
	if spec.Derived = true; codecs.Keys == nil || codecs.Values == nil {
		spec.Err = nil // it has been reported
	}
	return def
}

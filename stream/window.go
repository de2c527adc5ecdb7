package stream

import (
	"errors"
	"time"

	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/opaque"
	"github.com/penstock-go/penstock/internal/operator"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
)

// Window groups each key's records by event time, to be aggregated. A window's
// state is removed when it closes, and no tombstone is sent for that.
//
// W is always inferred. Without it, Go would refuse the type of a stream that can
// be put in windows again and again.
func (s Stream[K, V]) Window[W Windowed[K]](w Windows) Grouped[W, V] {
	g := s.out.graph
	if w.windows.Kind == 0 {
		w.err = errors.New("the windows were not made by Tumbling, Hopping, Sliding or Sessions")
	}
	if w.err != nil {
		g.Faultf("Window: %w", w.err)
		w = Tumbling(time.Second) // to go on and find other faults
	}
	// From here on keys are bytes, so that the aggregate needs no type for them.
	codec := windowedCodec[K]{resolve(g, "Window", s.codecs.Keys, true), w.windows}
	encoded := then(s.out, &plan.Node{Label: "Window " + w.windows.String()}, func(t *task.Task, step task.StepID, next task.Next[[]byte, V]) task.Next[K, V] {
		return operator.EncodeKeys(t, step, codec.keys, next)
	})
	return Grouped[W, V]{
		records: Stream[[]byte, V]{encoded, operator.Codecs[[]byte, V]{Keys: operator.RawKeys{Format: serde.ID(codec.keys)}, Values: s.codecs.Values}, s.rekeyed, s.borrowed},
		windows: w.windows, codec: any(codec).(serde.Codec[W]), readsLate: s.out.readsLate,
		key: any(codec.key).(func(key []byte, start, end int64) (W, error)),
		judgedBy: func(n *plan.Node) func(*task.Task, task.StepID) task.Next[[]byte, V] {
			late := s.judgedBy(n)
			return func(t *task.Task, step task.StepID) task.Next[[]byte, V] {
				return operator.DecodeKeys(codec.keys, late(t, step))
			}
		},
	}
}

// Grouped is a stream in windows, made by [Stream.Window]. Its aggregates have keys
// K, which are [Windowed].
type Grouped[K, V any] struct {
	records   Stream[[]byte, V]
	windows   operator.Windows
	codec     serde.Codec[K]
	key       func(key []byte, start, end int64) (K, error)
	judgedBy  func(*plan.Node) func(*task.Task, task.StepID) task.Next[[]byte, V]
	readsLate func() bool
}

// Count is [Stream.Count] for each window.
func (w Grouped[K, V]) Count[N ~string](name N, options ...store.Option) Table[K, int64] {
	return aggregateWindows(w, string(name), counting[V](), options)
}

// Reduce is [Stream.Reduce] for each window.
func (w Grouped[K, V]) Reduce[N ~string](name N, f func(V, V) V, options ...store.Option) Table[K, V] {
	needFunc(w.records.out.graph, "Reduce "+string(name), f)
	a := reducing(f, w.records.codecs.Values)
	a.keepsValues = true
	return aggregateWindows(w, string(name), a, options)
}

// Aggregate is [Stream.Aggregate] for each window. Sessions need a merge.
func (w Grouped[K, V]) Aggregate[A any](name string, add func(A, V) (A, error), merge func(A, A) A, options ...store.Option) Table[K, A] {
	needFunc(w.records.out.graph, "Aggregate "+name, add)
	return aggregateWindows(w, name, aggregating(add, merge, w.records.codecs.Values), options)
}

func aggregateWindows[K, V, A any](w Grouped[K, V], name string, a aggregation[V, A], options []store.Option) Table[K, A] {
	s := w.records
	g := s.out.graph
	n := named(g, a.step, name)
	if w.windows.Kind == operator.Sessions && a.merge == nil {
		g.Faultf("%s: sessions are merged, so the merge function can't be nil", n.Label)
	}
	a.codec = resolve(g, name, a.codec, false)
	combines := s.rekeyed != "" && a.merge != nil && w.windows.Kind != operator.Sliding && !chosen(options).EveryUpdate
	if !combines {
		s = s.keyed(name)
	}
	var valueCopies serde.Codec[V]
	if a.keepsValues && mutable[A]() && mutable[V]() {
		s, valueCopies = s.copied(name), s.copyCodecs(name).Values
	}
	if !combines {
		late := w.judgedBy(n)
		return keepWindows(w, s.out, n, name, a, options, func(op operator.Window[K, V, A]) task.Next[[]byte, V] {
			op.ValueCopies, op.Late = valueCopies, late(op.Task, op.Step)
			return op.Records()
		})
	}
	if w.windows.Kind == operator.Sessions {
		return combineSessions(w, s, n, name, a, options)
	}

	keys := operator.RawKeys{Format: serde.ID(s.codecs.Keys) + " in " + w.windows.String(), Suffix: operator.SpanSuffix}
	declared, topic := internalTopic(s.rekeyed+"-"+name, plan.Repartition, operator.Codecs[[]byte, A]{Keys: keys, Values: a.codec})
	declared.CarryPartials()
	combiner := g.Add(&plan.Node{Label: "combine into", Writes: declared, Clock: name + ":combine"})
	late := w.judgedBy(combiner)
	s.out.feed(combiner, func(t *task.Task) task.Next[[]byte, V] {
		return operator.CombineWindows(t, name, w.windows, combiner.ClockIn(t), in(t, declared, topic), a.fold, late(t, t.NewStep(name)))
	})
	partials := reducing(a.merge, a.codec)
	return keepWindows(w, read(g, declared, topic), n, name, partials, options, func(op operator.Window[K, A, A]) task.Next[[]byte, A] {
		// Only after its writer had been idle can a partial aggregate be late.
		op.ValueCopies, op.Late = op.Copies, operator.RefuseLate[[]byte, A](op.Task, op.Step, op.Clock)
		return op.Partials()
	})
}

// combineSessions aggregates s in stretches before its repartition, and in sessions after.
func combineSessions[K, V, A any](w Grouped[K, V], s Stream[[]byte, V], n *plan.Node, name string, a aggregation[V, A], options []store.Option) Table[K, A] {
	g := s.out.graph
	values := resolve(g, name, s.codecs.Values, false)
	format := operator.StretchFormat + " of " + serde.ID(values) + " or " + serde.ID(a.codec) + " in " + w.windows.String()
	declared, topic := internalTopic(s.rekeyed+"-"+name, plan.Repartition, operator.Codecs[[]byte, []byte]{Keys: s.codecs.Keys, Values: raw(format)})
	declared.CarryPartials()
	combiner := g.Add(&plan.Node{Label: "combine into", Writes: declared, Clock: name + ":combine"})
	s.out.feed(combiner, func(t *task.Task) task.Next[[]byte, V] {
		return operator.SessionCombiner[V, A]{
			Windows: w.windows, Topic: in(t, declared, topic), Fold: a.fold, Values: values, Codec: a.codec,
			Off: w.readsLate(), // which must get whole records
		}.Build(t, name, combiner.ClockIn(t))
	})
	late := w.judgedBy(n)
	return keepWindows(w, read(g, declared, topic), n, name, a, options, func(op operator.Window[K, V, A]) task.Next[[]byte, []byte] {
		op.Late = late(op.Task, op.Step)
		return op.Stretches(values)
	})
}

// keepWindows adds the step that holds the windows. It reads values R, and folds values I.
func keepWindows[K, V, R, I, A any](w Grouped[K, V], from *outlet[[]byte, R], n *plan.Node, name string, a aggregation[I, A], options []store.Option,
	build func(operator.Window[K, I, A]) task.Next[[]byte, R],
) Table[K, A] {
	spec := operator.WindowStore(name, serde.ID(w.records.codecs.Keys), w.windows, a.codec, a.merge != nil)
	agenda := timedStores(from.graph, n, name, spec, options)
	n.AtSeal, n.Delay = !w.windows.Final && !spec.EveryUpdate, w.windows.Delay()
	if w.windows.Final && spec.EveryUpdate {
		from.graph.Faultf("%s: final windows have one result each, and so can't pass on every update", n.Label)
	}
	var copies serde.Codec[A]
	if mutable[A]() {
		copies = a.codec
	}
	spec.Keys, spec.Windows = w.codec, &operator.WindowReader[A]{Windows: w.windows, Codec: a.codec, Merge: a.merge, Copies: copies}
	queried := store.New(name, w.codec, a.codec)
	opaque.Open(queried).Derived, opaque.Open(queried).Err = true, errors.New("a table of windows can be queried, but not read by a step")
	out := then(from, n, func(t *task.Task, step task.StepID, next task.Next[K, A]) task.Next[[]byte, R] {
		return build(operator.Window[K, I, A]{
			Windows: w.windows, Task: t, Step: step, Clock: n.ClockIn(t), Store: spec, Agenda: agenda,
			Fold: a.fold, Merge: a.merge, Codec: a.codec, Copies: copies, Key: w.key, Next: next,
		})
	})
	return Table[K, A]{
		updates: Stream[K, A]{out: out, codecs: operator.Codecs[K, A]{Keys: w.codec, Values: a.codec}, borrowed: true},
		def:     queried, rows: view[K, A]{backing: backing{settles: w.windows.Size + w.windows.Grace + 1}},
	}
}

// timedStores gives the step of that name a store that it expires itself, and
// returns the agenda by which it does.
func timedStores(g *plan.Graph, n *plan.Node, name string, spec *cache.Spec, options []store.Option) *cache.Spec {
	asked := chosen(options)
	if asked.TTL != 0 || asked.History != 0 || asked.Err != nil {
		g.Faultf("%s: its state expires by itself, and can't have a TTL or a history", n.Label)
	}
	spec.Derived, spec.Local, spec.EveryUpdate = true, asked.Local, asked.EveryUpdate
	agenda := cache.NewAgendaSpec(name, spec.Local)
	n.Stores, n.Clock = []*cache.Spec{spec, agenda}, name
	return agenda
}

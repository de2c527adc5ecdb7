package stream

import (
	"errors"
	"time"

	"github.com/penstock-go/penstock/internal/operator"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/serde"
)

// Span says how far apart in event time two records may be and still join.
// Durations are whole milliseconds. Like a codec, none of this can be changed
// under the same join name.
type Span struct {
	span operator.Span
	err  error
}

// Within joins records that are at most d apart, either way.
func Within(d time.Duration) Span {
	var s Span
	s.span.After = millis(&s.err, "span", d, 0)
	s.span.Before = s.span.After
	return s
}

// Before sets how much earlier than the left record the right one may be.
func (s Span) Before(d time.Duration) Span {
	s.span.Before = millis(&s.err, "span before", d, 0)
	return s
}

// Grace waits d longer for records that are out of order. A record is late when
// its whole span and the grace are behind event time; see [Stream.Late].
func (s Span) Grace(d time.Duration) Span {
	s.span.Grace = millis(&s.err, "grace", d, 0)
	return s
}

// Join gives a result for each pair of a record of s, the left side, and one of
// right that have the same key and lie within the span. It is stamped with the later
// of their times. F may return [Skip] or [Delete]. In every join:
//   - A tombstone drops its side's buffered records of that key. A left one is
//     also passed on. Lag before a repartition does not change which those are.
//   - A record without a key has no partner. It becomes a dead letter, unless
//     its side has results without one.
//   - Topics that are joined must have the same partition count, key codec and
//     partitioner. Otherwise the app stops, and asks for a Repartition.
func (s Stream[K, V]) Join[R, O any](right Stream[K, R], name string, span Span, f func(V, R) (O, error)) Stream[K, O] {
	needFunc(s.out.graph, "Join "+name, f)
	return join(s, right, "Join", name, span, false, false, func(l *V, r *R) (O, error) { return f(*l, *r) })
}

// LeftJoin is [Stream.Join], and also calls f with nil for a left record that has found
// no partner when its span and the grace are over. That result has the record's
// own time, and is never late downstream. A right record that is out of order by
// more than the grace can still match afterwards. F may keep the pointer.
func (s Stream[K, V]) LeftJoin[R, O any](right Stream[K, R], name string, span Span, f func(V, *R) (O, error)) Stream[K, O] {
	needFunc(s.out.graph, "LeftJoin "+name, f)
	return join(s, right, "LeftJoin", name, span, true, false, func(l *V, r *R) (O, error) { return f(*l, r) })
}

// OuterJoin is [Stream.LeftJoin] for both sides.
func (s Stream[K, V]) OuterJoin[R, O any](right Stream[K, R], name string, span Span, f func(*V, *R) (O, error)) Stream[K, O] {
	needFunc(s.out.graph, "OuterJoin "+name, f)
	return join(s, right, "OuterJoin", name, span, true, true, f)
}

func join[K, L, R, O any](l Stream[K, L], r Stream[K, R], step, name string, span Span, keepLeft, keepRight bool, f func(*L, *R) (O, error)) Stream[K, O] {
	g := l.out.graph
	n := named(g, step, name)
	if r.out.graph != g {
		span.err = errors.Join(span.err, errors.New("the streams belong to different topologies"))
	}
	if span.err != nil {
		g.Faultf("%s: %w", n.Label, span.err)
	}
	lateLeft, lateRight := l.judgedBy(n), r.judgedBy(n)

	// A side that is repartitioned follows the one that is not.
	keys := either(l.codecs.Keys, r.codecs.Keys)
	if l.rekeyed != "" && r.rekeyed == "" {
		keys = either(r.codecs.Keys, keys)
	}
	keys = resolve(g, name, keys, true)
	l, r = l.WithCodecs(keys, nil).keyed(name+"-left"), r.WithCodecs(keys, nil).keyed(name+"-right")
	lefts, rights := l.resolved(name).Values, r.resolved(name).Values

	spec := operator.JoinStore(name, serde.ID(keys)+" "+serde.ID(lefts)+" "+serde.ID(rights), span.span)
	agenda := timedStores(g, n, name, spec, nil)
	n.Delay, n.InTurn, n.AnyOrder = span.span.Delay(keepLeft, keepRight), true, !keepLeft && !keepRight
	out := newOutlet[K, O](g, n)
	joiner := func(t *task.Task) *operator.Joiner[K, L, R, O] {
		return task.Shared(t, n, func() *operator.Joiner[K, L, R, O] {
			return operator.Join[K, L, R, O]{
				Span: span.span, Name: name, Task: t, Step: t.NewStep(n.Label), Clock: n.ClockIn(t), Store: spec, Agenda: agenda,
				Keys: keys, Lefts: lefts, Rights: rights, KeepLeft: keepLeft, KeepRight: keepRight, Exact: n.Exact, Prompt: n.Prompt, Join: f, Next: out.build(t),
			}.Build()
		})
	}
	l.out.feed(n, func(t *task.Task) task.Next[K, L] {
		return joiner(t).Left(n.TurnsOf(l.out.node, t, name+":left"), lateLeft(t, t.NewStep(n.Label)))
	})
	if r.out.graph == g {
		r.out.feed(n, func(t *task.Task) task.Next[K, R] {
			return joiner(t).Right(n.TurnsOf(r.out.node, t, name+":right"), lateRight(t, t.NewStep(n.Label)))
		})
	}
	return Stream[K, O]{out: out, codecs: operator.Codecs[K, O]{Keys: keys, Values: inherit[O](lefts)}, borrowed: true} // one value may be in many results
}

package stream

import (
	"errors"
	"time"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/opaque"
	"github.com/penstock-go/penstock/internal/operator"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
)

// Table is the latest value of each key. It passes a key on once for each
// commit in which the key changed, so values in between may never be seen, unless
// it was made with [store.EveryUpdate].
type Table[K, V any] struct {
	updates Stream[K, V]
	def     store.Def[K, V] // zero unless a store has the rows
	rows    view[K, V]      // unreadable for windows
}

// Table keeps the latest value of each key, in a store of that name. Latest
// means last in the partition, whatever its timestamp, unless the store keeps a
// [store.History]. A tombstone deletes its key, and a record without a key
// becomes a dead letter.
func (s Stream[K, V]) Table[N ~string](name N, options ...store.Option) Table[K, V] {
	id := string(name)
	n := named(s.out.graph, "Table", id)
	var late lateWay[K, V]
	if chosen(options).History > 0 {
		late = s.judgedBy(n)
	}
	if s = s.keyed(id); s.borrowed {
		s = s.copied(id)
	}
	codecs := s.resolved(id)
	def := derivedStore(id, codecs, options)
	spec, past := opaque.Open(def), &history{table: n}
	uses(n, id, spec)
	n.Rows = true
	table := storedTable(then(s.out, n, func(t *task.Task, step task.StepID, next task.Next[K, V]) task.Next[K, V] {
		if late != nil {
			return operator.Versioned(t, step, spec, past.in(t), codecs, late(t, step), next)
		}
		return operator.Table(t, step, spec, codecs.Keys, next)
	}), codecs, def)
	if late != nil {
		n.Stores, n.Clock = append(n.Stores, spec.Versions, spec.Agenda), id
		table.rows.histories = []*history{past}
		table.rows.open = func(t *task.Task) operator.View[K, V] {
			return operator.VersionedView[K](t, spec, past.in(t), codecs.Values)
		}
	}
	return table
}

// Lookup joins each record with its key's row in a table, which is nil if there
// is none or the record has no key. F may keep the row, and may return [Skip],
// which makes this an inner join. Tombstones pass by.
//
// The inputs are merged by event time, with the table first on ties, so a record
// sees the rows that came before it even when the table lags. If either side has
// been repartitioned, it may see a newer row, unless the table keeps a
// [store.History]. It then sees the row that held at its own time, and is late if
// that row may have expired.
func (s Stream[K, V]) Lookup[R, O any](table Table[K, R], name string, f func(V, *R) (O, error)) Stream[K, O] {
	g, rows := s.out.graph, table.rows
	n := named(g, "Lookup", name)
	needFunc(g, n.Label, f)
	if !rows.readable(g, table.updates.out.graph, n) {
		return withValues(s, newOutlet[K, O](g, &plan.Node{Label: n.Label, Parents: []*plan.Node{s.out.node}}))
	}
	late := func(*task.Task, task.StepID) task.Next[K, V] { return nil }
	if len(rows.histories) > 0 {
		late = s.judgedBy(n)
	}
	for _, past := range rows.histories {
		past.lookups = append(past.lookups, n)
	}
	s = s.WithCodecs(rows.keys, nil).keyed(name)
	n.Stores, n.Clock, table.updates.out.node.Table = rows.stores[:1:1], name, true
	copies := table.copies(name)
	return withValues(s, then(s.out, n, func(t *task.Task, step task.StepID, next task.Next[K, O]) task.Next[K, V] {
		return operator.Lookup(t, step, rows.open(t), rows.keys, copies, f, late(t, step), next)
	}))
}

// copies returns the codec through which the named step copies rows, if assignment does not.
func (t Table[K, V]) copies(step string) serde.Codec[V] {
	if !mutable[V]() {
		return nil
	}
	return resolve(t.updates.out.graph, step, t.updates.codecs.Values, false)
}

// Filter keeps the rows for which f is true. An update that fails becomes a
// tombstone. As with [Table.Map], nothing is stored.
func (t Table[K, V]) Filter(f func(K, V) bool) Table[K, V] {
	return mapTable(t, calling(t.updates.out.graph, "Filter", f), func(k K, v V) (V, error) {
		if !f(k, v) {
			return v, Delete
		}
		return v, nil
	})
}

// Map replaces each row with what f returns. With [Skip] or [Delete] the key
// has no row. Nothing is stored: f is called for each update, and again whenever a
// lookup or a join reads the row, so it must give the same result each time.
func (t Table[K, V]) Map[R any](f func(K, V) (R, error)) Table[K, R] {
	return mapTable(t, calling(t.updates.out.graph, "Map", f), func(k K, v V) (R, error) {
		r, err := f(k, v)
		if err != nil && errors.Is(err, Skip) {
			err = Delete
		}
		return r, err
	})
}

func mapTable[K, V, R any](from Table[K, V], n *plan.Node, f func(K, V) (R, error)) Table[K, R] {
	return Table[K, R]{
		updates: withValues(from.updates, then(from.updates.out, n, func(t *task.Task, step task.StepID, next task.Next[K, R]) task.Next[K, V] {
			return operator.Map(t, step, f, next)
		})),
		rows: view[K, R]{from.rows.backing, from.rows.keys, func(t *task.Task) operator.View[K, R] {
			return operator.MapView(t, t.NewStep(n.Label), from.rows.open(t), f)
		}},
	}
}

// Throttle holds a key's updates back until event time is d past the first of
// them, and then passes on the last, which may be a tombstone. They wait in a
// store of that name. Lookups and joins still read the rows as they are now.
func (t Table[K, V]) Throttle[N ~string](name N, d time.Duration) Table[K, V] {
	id := string(name)
	g := t.updates.out.graph
	n := named(g, "Throttle", id)
	var err error
	if n.Delay = millis(&err, "delay", d, 0); err != nil {
		g.Faultf("%s: %w", n.Label, err)
	}
	codecs := t.updates.resolved(id)
	spec := operator.ThrottleStore(id, serde.ID(codecs.Keys)+" "+serde.ID(codecs.Values))
	agenda := timedStores(g, n, id, spec, nil)
	t.updates = Stream[K, V]{codecs: codecs, out: then(t.updates.out, n, func(t *task.Task, step task.StepID, next task.Next[K, V]) task.Next[K, V] {
		return operator.Throttle(t, step, spec, agenda, n.ClockIn(t), n.Delay, codecs, next)
	})}
	open := t.rows.open
	t.rows.open = func(t *task.Task) operator.View[K, V] { return operator.Throttled(open(t)) }
	return t
}

// WithCodecs sets the codecs that later steps store, copy or repartition the rows
// with, as [Stream.WithCodecs] does. The table's own store keeps the ones it has.
func (t Table[K, V]) WithCodecs(keys serde.Codec[K], values serde.Codec[V]) Table[K, V] {
	t.updates = t.updates.WithCodecs(keys, values)
	return t
}

// Stream returns the table's updates. Without [store.EveryUpdate], a failure in a
// step that reads them has no one input record behind it, so it stops the app and
// is never a dead letter.
func (t Table[K, V]) Stream() Stream[K, V] { return t.updates }

// Store returns the table's store, for queries such as [App.Get], and for a
// [Stream.Process] step to read. That of a table of windows serves queries only.
// The result of Filter, [Table.Map] or [Table.Join] has none: Stream().Table(name)
// gives it one.
func (t Table[K, V]) Store() store.Def[K, V] { return t.def }

// To writes the table's updates to a topic.
func (t Table[K, V]) To(topic Topic[K, V]) { t.updates.To(topic) }

// Into writes the table's updates to a database, as [Stream.Into] does. A
// hand-over topic in front of it is compacted.
func (t Table[K, V]) Into[N ~string](name N, sink checkpoint.Sink[K, V]) {
	into(t.updates, string(name), sink, plan.TableHandOver)
}

package stream

import (
	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/operator"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/store"
)

// Table is the latest value of each key. It passes a key on once for each
// commit in which the key changed, so values in between may never be seen.
type Table[K, V any] struct {
	updates Stream[K, V]
	def     store.Def[K, V]
}

// Table keeps the latest value of each key, in a store of that name. Latest
// means last in the partition, whatever its timestamp. A tombstone deletes its
// key, and a record without a key becomes a dead letter.
func (s Stream[K, V]) Table(name string, options ...store.Option) Table[K, V] {
	n := named(s.out.graph, "Table", name)
	if s = s.keyed(name); s.borrowed {
		s = s.copied(name)
	}
	codecs := s.resolved(name)
	def := derivedStore(name, codecs, options)
	uses(n, name, def.Spec())
	n.AtSeal, n.Rows = true, true
	out := then(s.out, n, func(t *task.Task, step task.StepID, next task.Next[K, V]) task.Next[K, V] {
		return operator.Table(t, step, def.Spec(), codecs.Keys, next)
	})
	return Table[K, V]{updates: Stream[K, V]{out: out, codecs: codecs, borrowed: true}, def: def}
}

// Lookup joins each record with its key's row in a table, which is nil if there
// is none or the record has no key. F may keep the row, and may return [Skip],
// which makes this an inner join. Tombstones pass by.
//
// The inputs are merged by event time, with the table first on ties, so a record
// sees the rows that came before it even when the table lags. If either side has
// been repartitioned, it may see a newer row.
func Lookup[K, V, R, O any](s Stream[K, V], table Table[K, R], name string, f func(V, *R) (O, error)) Stream[K, O] {
	g, rows, spec := s.out.graph, table.updates, table.def.Spec()
	n := named(g, "Lookup", name)
	needFunc(g, n.Label, f)
	if spec == nil || rows.out.graph != g {
		g.Faultf("%s: the table is one of windows, or of another topology", n.Label)
		return withValues(s, newOutlet[K, O](g, &plan.Node{Label: n.Label, Parents: []*plan.Node{s.out.node}}))
	}
	s = s.WithCodecs(rows.codecs.Keys, nil).keyed(name)
	n.Stores, n.Clock, rows.out.node.Table = []*cache.Spec{spec}, name, true
	copies := rows.copyCodecs(name).Values
	return withValues(s, then(s.out, n, func(t *task.Task, step task.StepID, next task.Next[K, O]) task.Next[K, V] {
		return operator.Lookup(t, step, spec, rows.codecs.Keys, copies, f, next)
	}))
}

// Stream returns the table's updates. A failure in a step that reads them has
// no one input record behind it, so it stops the app and is never a dead letter.
func (t Table[K, V]) Stream() Stream[K, V] { return t.updates }

// Store returns the table's store, which a [Process] step may read. A table of
// windows has none that can be read.
func (t Table[K, V]) Store() store.Def[K, V] { return t.def }

// To writes the table's updates to a topic.
func (t Table[K, V]) To(topic Topic[K, V]) { t.updates.To(topic) }

// Into writes the table's updates to a database, as [Stream.Into] does. A
// hand-over topic in front of it is compacted.
func (t Table[K, V]) Into(name string, sink checkpoint.Sink[K, V]) {
	t.updates.into(name, sink, plan.TableHandOver)
}

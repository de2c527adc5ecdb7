package stream

import (
	"slices"

	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/operator"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/serde"
)

// Join has a row for each key that either table has, made by f from the two
// rows, one of which may be nil. With [Skip] the key has no row, which makes this
// an inner or a left join. A key gets a tombstone when it loses its row.
//
// Results are not stored: f is called for each update, and again whenever a lookup
// or a join reads the row, so it must give the same result each time. It may keep
// its pointers. The tables must be partitioned alike, as for [Stream.Join].
func (t Table[K, V]) Join[R, O any](right Table[K, R], name string, f func(*V, *R) (O, error)) Table[K, O] {
	l, r := t, right
	g, keys := l.updates.out.graph, l.rows.keys
	n := named(g, "Join", name)
	needFunc(g, n.Label, f)
	if !l.rows.readable(g, g, n) || !r.rows.readable(g, r.updates.out.graph, n) {
		return failedTable[K, O](g, n, l.updates.out.node)
	}
	if left, right := serde.ID(keys), serde.ID(r.rows.keys); left != right {
		g.Faultf("%s: the tables encode keys as %s and %s, so equal keys would not meet; before one becomes a table, give it the other's key codec with WithCodecs, and Repartition it", n.Label, left, right)
	}
	spec := operator.TableJoinStore(name, serde.ID(keys))
	spec.Derived, n.Stores = true, []*cache.Spec{spec}
	lefts, rights := l.side(name), r.side(name)
	both := backing{
		stores: slices.Concat(n.Stores, l.rows.stores, r.rows.stores), histories: slices.Concat(l.rows.histories, r.rows.histories),
		everyUpdate: l.rows.everyUpdate || r.rows.everyUpdate,
	}
	join := func(t *task.Task) operator.TableJoin[K, V, R, O] {
		both.beside(t, both.stores...)
		return operator.TableJoin[K, V, R, O]{Task: t, Step: t.NewStep(n.Label), Store: spec, Keys: keys, Left: lefts(t), Right: rights(t), Join: f}
	}
	out := newOutlet[K, O](g, n)
	l.updates.out.feed(n, func(t *task.Task) task.Next[K, V] { return join(t).Lefts(out.build(t)) })
	r.updates.out.feed(n, func(t *task.Task) task.Next[K, R] { return join(t).Rights(out.build(t)) })
	return Table[K, O]{
		updates: Stream[K, O]{out: out, codecs: operator.Codecs[K, O]{Keys: keys, Values: inherit[O](l.updates.codecs.Values)}, borrowed: true},
		rows:    view[K, O]{both, keys, func(t *task.Task) operator.View[K, O] { return join(t).View() }},
	}
}

// side returns a function that opens the table for the join of that name.
func (t Table[K, V]) side(name string) func(*task.Task) operator.TableSide[K, V] {
	copies := t.copies(name)
	return func(in *task.Task) operator.TableSide[K, V] {
		return operator.TableSide[K, V]{View: t.rows.open(in), Copies: copies, EveryUpdate: t.rows.everyUpdate}
	}
}

// failedTable stands in for the result of a step whose fault has been noted.
func failedTable[K, V any](g *plan.Graph, n, parent *plan.Node) Table[K, V] {
	n.Parents = []*plan.Node{parent}
	return Table[K, V]{updates: Stream[K, V]{out: newOutlet[K, V](g, n)}}
}

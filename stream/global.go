package stream

import (
	"errors"

	"github.com/penstock-go/penstock/internal/global"
	"github.com/penstock-go/penstock/internal/opaque"
	"github.com/penstock-go/penstock/internal/operator"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
)

// GlobalTable is the latest value of each key of a topic, whole in every instance.
type GlobalTable[K, V any] struct {
	graph  *plan.Graph
	table  *global.Def
	codecs operator.Codecs[K, V]
	def    store.Def[K, V]
}

// Global keeps the committed rows of all of a topic's partitions in a store of that
// name, once in each process. The topic should be compacted. It is read up to its
// end before a task that uses it starts, and from then on as rows come.
//
// The only option is [store.History]. Without it a lookup finds whatever row the
// table has at that moment, so work that is done again may find another.
func (t *Topology) Global[K, V any](topic Topic[K, V], name string, options ...store.Option) GlobalTable[K, V] {
	g, codecs := t.graph(), topic.topic.Codecs
	label := named(g, "Global", name).Label
	topic.declare(g)
	if topic.pattern != nil || topic.start != nil || topic.priority != 0 {
		g.Faultf("%s: it is one whole topic, and can't have a pattern, a start or a priority", label)
	}
	if unstable(codecs.Keys) {
		g.Faultf("%s: its keys name their schemas, so lookups would miss rows; use Table, or copy the topic to one with plain keys", label)
	}
	if asked := chosen(options); asked.Err != nil {
		g.Faultf("%s: %w", label, asked.Err)
	} else if asked.Local || asked.TTL != 0 || asked.EveryUpdate {
		g.Faultf("%s: the only option of a global table is store.History", label)
	}
	def := store.New[K, V](name, codecs.Keys, global.Values[V]{Codec: codecs.Values, Topic: topic.Name()}, options...)
	spec := opaque.Open(def)
	spec.Keys = codecs.Keys // as they are bound to the topic
	spec.Derived, spec.Err = true, errors.New("a global table can be queried, and read by LookupGlobal, but not by another step")
	if spec.Versions != nil {
		g.Claim(spec.Versions.Name)
	}
	table := &global.Def{Topic: topic.Name(), Spec: spec, Stamp: operator.GlobalStamp(topic.topic)}
	g.AddGlobal(table)
	return GlobalTable[K, V]{g, table, codecs, def}
}

// Store returns the table's store, for queries such as [App.Get]. Every instance can
// answer them, once it has loaded the table.
func (t GlobalTable[K, V]) Store() store.Def[K, V] { return t.def }

// LookupGlobal joins each record with the row of the key that by returns, and needs
// no repartition. The row is nil if there is none, or if by returns false. F may
// keep the row, and may return [Skip], which makes this an inner join. Tombstones
// pass by.
//
// If the table keeps a [store.History], a record finds the row that held at its own
// time, and waits while the table lags behind that. It is late if that row may have
// expired.
func (s Stream[K, V]) LookupGlobal[TK, R, O any](table GlobalTable[TK, R], name string, by func(K, V) (TK, bool), f func(V, *R) (O, error)) Stream[K, O] {
	g := s.out.graph
	n := named(g, "LookupGlobal", name)
	needFunc(g, n.Label, by)
	needFunc(g, n.Label, f)
	if n.Global = table.table; table.graph != g {
		g.Faultf("%s: the table was not made by Global in this topology", n.Label)
	}
	g.OnCut(func() { g.CheckGlobal(n) })
	var judged lateWay[K, V]
	if n.Global != nil && n.Global.Spec.History != 0 {
		judged, n.Clock = s.judgedBy(n), name // the history waits for the task's time, also behind a repartition
	}
	var copies serde.Codec[R]
	if mutable[R]() {
		copies = serde.Stored(table.codecs.Values, false)
	}
	return withValues(s, then(s.out, n, func(t *task.Task, step task.StepID, next task.Next[K, O]) task.Next[K, V] {
		var late task.Next[K, V]
		if judged != nil && s.out.late != nil && len(s.out.late.consumers) > 0 {
			late = judged(t, step)
		}
		return operator.LookupGlobal(t, step, n.Global, table.codecs.Keys, copies, by, f, late, next)
	}))
}

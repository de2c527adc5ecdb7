package stream

import (
	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/opaque"
	"github.com/penstock-go/penstock/internal/operator"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
)

// Regroup aggregates a table's rows by the group that by gives each, starting from
// A's zero value, in a store of that name. When a row changes or is deleted, remove
// first takes its old value out of its old group. Both may change their first argument.
//
// A group that has lost its last row stays, unless remove returns [Delete]. An error
// from add can be a dead letter: the row is then in no group until it next changes.
// One from remove stops the app, since the aggregate would be wrong from then on.
// The one option is [store.EveryUpdate].
func (t Table[K, V]) Regroup[G, A any](name string, by func(K, V) G, add, remove func(A, V) (A, error), options ...store.Option) Table[G, A] {
	g := t.updates.out.graph
	n := named(g, "Regroup", name)
	needFunc(g, n.Label, by)
	needFunc(g, n.Label, add)
	needFunc(g, n.Label, remove)
	onlyEveryUpdate(g, n, options)
	rows := t.updates.resolved(name)
	codecs := operator.Codecs[G, A]{Keys: resolve(g, name, inherit[G](rows.Keys), true), Values: resolve(g, name, inherit[A](rows.Values), false)}

	declared, topic := internalTopic(name, plan.Repartition, operator.Codecs[G, []byte]{Keys: codecs.Keys, Values: raw(operator.ChangeFormat + " of " + serde.ID(rows.Values))})
	declared.Cargo = plan.Changes
	sent := operator.SentStore(name, serde.ID(rows.Keys)+" "+serde.ID(rows.Values)+" by "+serde.ID(codecs.Keys))
	if sent.TTL = t.rows.settles; sent.TTL > 0 { // a window that closes sends no tombstone
		sent.Agenda = cache.NewAgendaSpec(sent.Name, false)
	}
	sender := g.Add(&plan.Node{Label: "send changes to", Writes: declared})
	uses(sender, sent.Name, sent)
	t.updates.out.feed(sender, func(t *task.Task) task.Next[K, V] {
		if sent.TTL > 0 {
			operator.Expire(t, sent, sender.ClockIn(t))
		}
		return operator.Changes(t, t.NewStep(n.Label), sent, rows, by, in(t, declared, topic))
	})

	def := derivedStore(name, codecs, options)
	leftOut := operator.LeftOutStore(name, serde.ID(codecs.Keys))
	uses(n, name, opaque.Open(def), leftOut)
	return storedTable(then(read(g, declared, topic), n, func(t *task.Task, step task.StepID, next task.Next[G, A]) task.Next[G, []byte] {
		return operator.Regroup[G, V, A]{
			Topic: declared.In(t.ID().App), Store: opaque.Open(def), LeftOut: leftOut,
			Codecs: operator.Codecs[G, V]{Keys: codecs.Keys, Values: rows.Values}, Add: add, Remove: remove,
		}.Build(t, step, next)
	}), codecs, def)
}

// raw returns the codec of bytes that an operator encodes itself.
func raw(format string) serde.Codec[[]byte] { return operator.RawKeys{Format: format} }

// onlyEveryUpdate refuses the options under which a step would lose track of its results.
func onlyEveryUpdate(g *plan.Graph, n *plan.Node, options []store.Option) {
	if asked := chosen(options); asked.TTL != 0 || asked.History != 0 || asked.Local {
		g.Faultf("%s: its only option is store.EveryUpdate; for another, pass the results to Stream().Table", n.Label)
	}
}

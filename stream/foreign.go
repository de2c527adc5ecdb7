package stream

import (
	"slices"

	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/opaque"
	"github.com/penstock-go/penstock/internal/operator"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
)

// JoinForeign joins each row of t with the row of right whose key by gives, or with
// nil if there is none or by returns false. With [Skip] the key has no row, which
// makes this an inner join. Results have t's keys, and are kept in a store of that
// name. The tables need not be partitioned alike.
//
// Results follow the changes of both tables, but those of right take a few commits,
// as does a row that is the first of its task to refer to a key. A key keeps its
// result meanwhile. By must give the same answer each time, and f may keep its
// pointer. Neither table may have a [store.TTL].
//
// The one option is [store.EveryUpdate]. If t has it too, an error from f or a later
// step can be a dead letter, and the key keeps its result. Otherwise it may stop the app.
func (t Table[K, V]) JoinForeign[FK, R, O any](right Table[FK, R], name string, by func(K, V) (FK, bool), f func(V, *R) (O, error), options ...store.Option) Table[K, O] {
	l, r := t, right
	g, keys := l.updates.out.graph, l.rows.keys
	n := &plan.Node{Label: "JoinForeign " + name}
	needFunc(g, n.Label, by)
	needFunc(g, n.Label, f)
	onlyEveryUpdate(g, n, options)
	if !l.rows.readable(g, g, n) || !r.rows.readable(g, r.updates.out.graph, n) {
		return failedTable[K, O](g, n, l.updates.out.node)
	}
	// A row could expire while a subscription is on its way, and the join would never let go of it.
	for _, spec := range slices.Concat(l.rows.stores, r.rows.stores) {
		if spec.TTL > 0 {
			g.Faultf("%s: table %q has a TTL, so lag would lose results; drop the TTL, and delete old rows with tombstones", n.Label, spec.Name)
		}
	}
	rights := operator.Codecs[FK, R]{Keys: r.rows.keys, Values: resolve(g, name, r.updates.codecs.Values, false)}
	subscriptions, answers := publish(r, n.Label, name, rights)
	stores := operator.NewForeignStores(name, serde.ID(keys), serde.ID(rights.Keys), rights.Values)
	n.Stores, n.Writes = []*cache.Spec{stores.Replicas, stores.Links, stores.Referrers, stores.Agenda}, subscriptions.declared

	out := newOutlet[K, O](g, n)
	// F is given copies, so its results share nothing with the tables.
	results := Stream[K, O]{out: out, codecs: operator.Codecs[K, O]{Keys: keys, Values: inherit[O](l.updates.codecs.Values)}}.Table(name, options...)
	left, rightCopies := l.side(name), r.copies(name)
	var lefts serde.Codec[V]
	if results.rows.everyUpdate {
		lefts = resolve(g, name, l.updates.codecs.Values, false)
	}
	joiner := func(t *task.Task) *operator.ForeignJoiner[K, V, R, O] {
		return task.Shared(t, n, func() *operator.ForeignJoiner[K, V, R, O] {
			l.rows.beside(t, stores.Links, opaque.Open(results.def))
			foreign := operator.Encoder[FK]{Codec: rights.Keys}
			join := operator.Foreign[K, V, R, O]{
				ForeignStores: stores, Task: t, Name: n.Label, EveryUpdate: results.rows.everyUpdate, Lefts: lefts,
				Keys: keys, Left: left(t), Rights: rights.Values, RightCopies: rightCopies, Subscriptions: in(t, subscriptions.declared, subscriptions.topic),
				By: func(k K, v V) ([]byte, error) {
					to, ok := by(k, v)
					return foreign.Encode(to, !ok)
				},
				Join: func(l *V, r *R) (O, error) { return f(*l, r) },
				Next: out.build(t), Results: results.rows.open(t),
			}
			if n.FeedsTime {
				join.Clock = n.ClockIn(t)
			}
			return join.Build()
		})
	}
	l.updates.out.feed(n, func(t *task.Task) task.Next[K, V] { return joiner(t).Update })
	read(g, answers.declared, answers.topic).feed(n, func(t *task.Task) task.Next[[]byte, []byte] { return joiner(t).Answer })
	return results
}

// edge is one of the two topics between the sides of a foreign-key join.
type edge struct {
	declared *plan.Topic
	topic    operator.Topic[[]byte, []byte]
}

func newEdge(name, keyFormat, format string) edge {
	declared, topic := internalTopic(name, plan.Repartition, operator.Codecs[[]byte, []byte]{Keys: raw(keyFormat), Values: raw(format)})
	declared.Timeless, declared.Cargo = true, plan.Links
	return edge{declared, topic}
}

// publish adds the right side of a foreign-key join.
func publish[K, R any](r Table[K, R], label, name string, codecs operator.Codecs[K, R]) (subscriptions, answers edge) {
	g, keyFormat := r.updates.out.graph, serde.ID(codecs.Keys)
	subscriptions = newEdge(name+"-subscriptions", keyFormat, operator.SubscriptionFormat)
	answers = newEdge(name+"-answers", keyFormat, operator.AnswerFormat+" of "+serde.ID(codecs.Values))
	subscriptions.topic.Partitioner, answers.declared.Feedback = partitioner(codecs.Keys), true

	store := operator.SubscriberStore(name, keyFormat)
	agenda := cache.NewAgendaSpec(store.Name, false)
	n := g.Add(&plan.Node{Label: "answer through", Writes: answers.declared, Stores: []*cache.Spec{store, agenda}})
	publisher := func(t *task.Task) *operator.Publisher {
		return task.Shared(t, n, func() *operator.Publisher {
			return operator.NewPublisher(t, label, store, agenda, answers.declared.In(t.ID().App), r.rows.open(t), codecs)
		})
	}
	r.updates.out.node.Table = true
	r.updates.out.feed(n, func(t *task.Task) task.Next[K, R] { return operator.Updates[K, R](publisher(t), codecs.Keys) })
	read(g, subscriptions.declared, subscriptions.topic).feed(n, func(t *task.Task) task.Next[[]byte, []byte] { return publisher(t).Subscription })
	return subscriptions, answers
}

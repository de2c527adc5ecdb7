package stream

import (
	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/operator"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/task"
)

// Into writes the stream to a database, in the same transaction as the input's
// offsets.
//
// A task commits to one place. If the stage also writes to Kafka, has a store
// with a changelog or has a sink in another database, the records go through a
// hand-over topic with the sink's name. [Topology.Describe] shows it.
func (s Stream[K, V]) Into[N ~string](name N, sink checkpoint.Sink[K, V]) {
	into(s, string(name), sink, plan.HandOver)
}

func into[K, V any](s Stream[K, V], name string, sink checkpoint.Sink[K, V], kind plan.Kind) {
	g := s.out.graph
	n := named(g, "Into", name)
	if sink == nil || sink.Database() == nil {
		g.Faultf("%s: the sink or its database is nil", n.Label)
		return
	}
	// Only the planner knows which of these the step will be.
	var build func(*task.Task) task.Next[K, V]
	s.out.feed(g.Add(n), func(t *task.Task) task.Next[K, V] { return build(t) })
	n.Sink = &plan.Sink{Name: name, Database: sink.Database(), Check: sink.Check}

	n.Sink.Settle = func(stateful bool) {
		var letters, copies operator.Codecs[K, V]
		if stateful {
			letters = s.resolved(name)
		}
		if s.borrowed {
			copies = s.copyCodecs(name)
		}
		build = func(t *task.Task) task.Next[K, V] {
			return operator.Copy(t, t.NewStep(name), copies, operator.Into(t, name, sink, letters))
		}
	}

	n.Sink.HandOver = func() {
		declared, topic := internalTopic(name, kind, s.resolved(name))
		topic.Partitioner = nil // rows reach the database in the order in which their task made them
		last := &plan.Node{Label: n.Label, Sink: n.Sink}
		n.Label, n.Writes, n.Sink = "hand over to", declared, nil
		build = func(t *task.Task) task.Next[K, V] { return operator.To(t, in(t, declared, topic)) }

		last.Sink.Settle = func(bool) {}
		read(g, declared, topic).feed(last, func(t *task.Task) task.Next[K, V] {
			return operator.Into(t, name, sink, operator.Codecs[K, V]{})
		})
		g.Add(last)
	}
}

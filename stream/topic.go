package stream

import (
	"regexp"
	"time"

	"github.com/penstock-go/penstock/internal/operator"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
)

// Topic is a Kafka topic with the codecs of its keys and values. It holds no
// connection, so it can be a package variable.
type Topic[K, V any] struct {
	topic operator.Topic[K, V]
	// custom is the partitioner that the user gave, if any.
	custom    plan.Partitioner
	bootstrap bool
	pattern   *regexp.Regexp
	start     *plan.Target
	priority  int
	// route chooses other topics, which unbound has the codecs for.
	route   func(processor.Record[K, V]) string
	unbound operator.Codecs[K, V]
}

// NewTopic declares a topic that already exists, to read or to write.
func NewTopic[K, V any](name string, keys serde.Codec[K], values serde.Codec[V]) Topic[K, V] {
	codecs := operator.Codecs[K, V]{Keys: serde.Bind(keys, name, true), Values: serde.Bind(values, name, false)}
	return Topic[K, V]{
		topic:   operator.Topic[K, V]{Name: name, Codecs: codecs, Partitioner: partitioner(codecs.Keys)},
		unbound: operator.Codecs[K, V]{Keys: keys, Values: values},
	}
}

// Name returns the topic's name.
func (t Topic[K, V]) Name() string { return t.topic.Name }

// Codecs returns the codecs of the topic's keys and values.
func (t Topic[K, V]) Codecs() (serde.Codec[K], serde.Codec[V]) { return t.topic.Keys, t.topic.Values }

// Partition returns the one of n partitions that an encoded key belongs on.
func (t Topic[K, V]) Partition(key []byte, n int32) int32 { return t.topic.Partitioner(key, n) }

// WithTime takes a record's event time from its contents, and not from its
// Kafka timestamp. A tombstone has no contents, and gets the task's event time.
func (t Topic[K, V]) WithTime(f func(K, V) time.Time) Topic[K, V] {
	t.topic.Time = f
	return t
}

// WithPartitioner replaces Java's default partitioner (murmur2) as the way that
// an encoded key is placed among n partitions. For an input it declares what
// the producers do.
func (t Topic[K, V]) WithPartitioner(f func(key []byte, n int32) int32) Topic[K, V] {
	t.topic.Partitioner, t.custom = f, f
	return t
}

// Bootstrap has a task read the topic up to its present end before any other
// input, whatever the timestamps, each time that it opens. Use it for a table
// whose rows are newer than the backlog that is looked up in it.
func (t Topic[K, V]) Bootstrap() Topic[K, V] {
	t.bootstrap = true
	return t
}

// WithStart replaces [Config.Start] for this input, also where it feeds a table.
func (t Topic[K, V]) WithStart(at Target) Topic[K, V] {
	t.start = &at.target
	return t
}

// WithPattern also reads every topic whose whole name matches re, except those
// that the topology names. A new one is found within seconds, and read from its
// beginning. The topic itself must exist, and need not match.
func (t Topic[K, V]) WithPattern(re *regexp.Regexp) Topic[K, V] {
	t.pattern = regexp.MustCompile("^(?:" + re.String() + ")$")
	return t
}

// WithPriority has a task read this input before those with a lower priority,
// which wait until it has no more. The default is 0. The streams must be merged,
// and no later step may go by event time.
func (t Topic[K, V]) WithPriority(priority int) Topic[K, V] {
	t.priority = priority
	return t
}

func (t Topic[K, V]) declare(g *plan.Graph) *plan.Topic {
	if t.topic.Keys == nil || t.topic.Values == nil || t.topic.Partitioner == nil {
		g.Faultf("topic %q lacks a codec or a partitioner; make it with NewTopic", t.Name())
	}
	return &plan.Topic{Name: t.Name()}
}

// From returns the committed records of a topic. An app that has no offset for
// a partition starts at [Config.Start].
func (t *Topology) From[K, V any](topic Topic[K, V]) Stream[K, V] {
	out := read(t.graph(), topic.declare(t.graph()), topic.topic)
	out.node.Partitioner, out.node.Bootstrap = topic.custom, topic.bootstrap
	out.node.Pattern, out.node.Start, out.node.Priority = topic.pattern, topic.start, topic.priority
	if topic.start != nil && topic.start.Kind == plan.AtOffset {
		t.graph().Faultf("topic %q starts at an offset, which fits only one partition; seek to it from a Listener", topic.Name())
	}
	s := Stream[K, V]{out: out}.WithCodecs(topic.Codecs())
	if unstable(topic.topic.Keys) {
		s.rekeyed = topic.Name() // producers place a key by those bytes
	}
	return s
}

// To writes the stream to a topic. A record without a key goes to the partition
// with its input's number, and so stays in order.
func (s Stream[K, V]) To(topic Topic[K, V]) {
	if topic.route != nil {
		route(s.out, topic)
		return
	}
	write(s.out, topic.declare(s.out.graph), topic.topic)
}

func read[K, V any](g *plan.Graph, declared *plan.Topic, topic operator.Topic[K, V]) *outlet[K, V] {
	out := newOutlet[K, V](g, &plan.Node{Label: "read", Reads: declared, Timed: topic.Time != nil})
	if topic.Keys != nil {
		out.node.KeyFormat, out.node.Keys, out.node.Places = serde.ID(topic.Keys), topic.Keys, topic.Partitioner
	}
	out.node.Attach = func(t *task.Task, name string) {
		source := in(t, declared, topic)
		source.Name = name
		source.Placements, source.NeedsTime = placements(t, out.node, topic.Keys), out.node.FeedsTime
		operator.Source(t, source, out.build(t))
	}
	return out
}

// placements returns the ways in which the topics that a source meets place
// their keys. A key must lie where each of them would put it.
func placements[K any](t *task.Task, source *plan.Node, keys serde.Codec[K]) (all []operator.Placement) {
	java := source.Reads.Kind != plan.External // which needs no check, as we placed the keys so
	for _, other := range source.Meets {
		p := operator.Placement{Topic: other.Reads.In(t.ID().App), Partitioner: other.Partitioner}
		if p.Partitioner == nil {
			if java {
				continue
			}
			java, p.Partitioner = true, partitioner(keys)
		}
		all = append(all, p)
	}
	return all
}

// partitioner returns Java's way of placing the keys that a codec encodes.
func partitioner[K any](keys serde.Codec[K]) plan.Partitioner {
	windowed, ok := keys.(operator.Suffixed)
	if !ok || windowed.KeySuffix() == 0 {
		return wire.Partition
	}
	return func(key []byte, n int32) int32 { return wire.Partition(key[:max(len(key)-windowed.KeySuffix(), 0)], n) }
}

func write[K, V any](from *outlet[K, V], declared *plan.Topic, topic operator.Topic[K, V]) {
	from.feed(from.graph.Add(&plan.Node{Label: "write", Writes: declared, Tombstones: plan.PassesTombstones}), func(t *task.Task) task.Next[K, V] {
		topic := in(t, declared, topic)
		if declared.Turns {
			topic.Turn = from.node.TurnsIn(t, declared.Name+":turn")
		}
		return operator.To(t, topic)
	})
}

// in returns topic under the name that it has in t's app.
func in[K, V any](t *task.Task, declared *plan.Topic, topic operator.Topic[K, V]) operator.Topic[K, V] {
	topic.Name, topic.TimeInHeader, topic.Mixed = declared.In(t.ID().App), declared.Expires(), declared.Kind == plan.Repartition
	return topic
}

// internalTopic declares a topic of the app's own.
func internalTopic[K, V any](name string, kind plan.Kind, codecs operator.Codecs[K, V]) (*plan.Topic, operator.Topic[K, V]) {
	declared := &plan.Topic{Name: name, Kind: kind}
	if codecs.Keys != nil && codecs.Values != nil {
		declared.Format = serde.ID(codecs.Keys) + " " + serde.ID(codecs.Values)
	}
	return declared, operator.Topic[K, V]{Codecs: codecs, Partitioner: partitioner(codecs.Keys)}
}

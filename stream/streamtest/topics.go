package streamtest

import (
	"slices"
	"time"

	"github.com/penstock-go/penstock/internal/operator"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

// topic holds each record in a batch of its own, whose index is its offset.
type topic struct {
	logs  [][]wire.Batch
	order []processor.Position // in which the records were committed
}

func (d *Driver) topic(name string) *topic {
	d.tb.Helper()
	t := d.topics[name]
	if t == nil {
		d.tb.Fatalf("streamtest: the topology neither reads nor writes topic %q", name)
	}
	return t
}

// find makes any topic that a record is routed to.
func (d *Driver) find(name string) (task.Topic, error) {
	if err := d.layout.CheckRoute(name, d.config.DeadLetterTopic); err != nil {
		return task.Topic{}, err
	}
	if d.topics[name] == nil {
		d.topics[name] = &topic{logs: make([][]wire.Batch, d.width)}
	}
	return task.Topic{Partitions: int32(len(d.topics[name].logs)), Limit: wire.DefaultLimit}, nil
}

func (d *Driver) each(batches []wire.Batch, visit func(*wire.Record)) {
	if err := wire.Each(batches, visit); err != nil {
		d.tb.Fatalf("streamtest: %v", err)
	}
}

func (d *Driver) append(run *wire.Run) {
	d.each(run.Batches, func(r *wire.Record) { d.topics[run.Topic].append(run.Topic, run.Partition, r) })
}

func (t *topic) append(name string, partition int32, r *wire.Record) {
	offset := int64(len(t.logs[partition]))
	t.logs[partition] = append(t.logs[partition], wire.Single(offset, r))
	t.order = append(t.order, processor.Position{Topic: name, Partition: partition, Offset: offset})
}

// Send adds a record to a topic, on the partition that its key belongs on.
func (d *Driver) Send[K, V any](t stream.Topic[K, V], k K, v V, at time.Time) {
	d.tb.Helper()
	_, values := t.Codecs()
	send(d, t, k, encode(d, values, v), at)
}

// Delete adds a tombstone to a topic.
func (d *Driver) Delete[K, V any](t stream.Topic[K, V], k K, at time.Time) {
	d.tb.Helper()
	send(d, t, k, nil, at)
}

func send[K, V any](d *Driver, t stream.Topic[K, V], k K, value []byte, at time.Time) {
	d.tb.Helper()
	keys, _ := t.Codecs()
	key, to := encode(d, keys, k), d.topic(t.Name())
	to.append(t.Name(), t.Partition(key, int32(len(to.logs))), &wire.Record{Key: key, Value: value, Time: at.UnixMilli()})
}

func encode[T any](d *Driver, codec serde.Codec[T], v T) []byte {
	d.tb.Helper()
	b, err := codec.Append(nil, v)
	if err != nil {
		d.tb.Fatalf("streamtest: %v", err)
	}
	return wire.NotNull(b)
}

// SendRaw adds bytes to a topic as they are, on the partition r.Source.Partition.
// A nil key or value is null.
func (d *Driver) SendRaw(topic string, r processor.Record[[]byte, []byte]) {
	d.tb.Helper()
	to, partition := d.topic(topic), r.Source.Partition
	if partition < 0 || int(partition) >= len(to.logs) {
		d.tb.Fatalf("streamtest: topic %q has no partition %d", topic, partition)
	}
	raw := wire.Record{Key: r.Key, Value: r.Value, Time: r.Time.UnixMilli(), Headers: wire.EncodeHeaders(r.Headers)}
	if r.NullKey {
		raw.Key = nil
	}
	if r.Tombstone {
		raw.Value = nil
	}
	to.append(topic, partition, &raw)
}

// Read returns all of a topic's records, in the order in which they were
// committed. Each one's Source is its own position.
func (d *Driver) Read[K, V any](t stream.Topic[K, V]) []processor.Record[K, V] {
	d.tb.Helper()
	var codecs operator.Codecs[K, V]
	codecs.Keys, codecs.Values = t.Codecs()
	if d.topics[t.Name()] == nil && d.layout.Routes() {
		return nil // no record has chosen it yet
	}
	from := d.topic(t.Name())
	var records []processor.Record[K, V]
	for _, at := range from.order {
		d.each(from.logs[at.Partition][at.Offset:at.Offset+1], func(r *wire.Record) {
			var m task.Meta
			k, v, err := codecs.Decode(r, &m)
			if err != nil {
				d.tb.Fatalf("streamtest: %v: %v", at, err)
			}
			records = append(records, task.Record(at, k, v, &m))
		})
	}
	return records
}

// Sunk returns the records committed to the database sink of that name, in order.
func (d *Driver) Sunk[K, V any](name string) []processor.Record[K, V] {
	d.tb.Helper()
	has := func(s *plan.Stage) bool {
		return slices.ContainsFunc(s.Nodes, func(n *plan.Node) bool { return n.Sink != nil && n.Sink.Name == name })
	}
	if !slices.ContainsFunc(d.layout.Stages, has) {
		d.tb.Fatalf("streamtest: the topology has no sink %q", name)
	}
	var records []processor.Record[K, V]
	for _, e := range d.epochs {
		more, ok := task.Sunk[K, V](e, name)
		if !ok {
			d.tb.Fatalf("streamtest: sink %q takes keys or values of other types", name)
		}
		records = append(records, more...)
	}
	return records
}

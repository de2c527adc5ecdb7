package txn

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/wire"
)

// Records is the [checkpoint.Write] of a [Committer]. A record with a key goes
// where Java's partitioner puts it, and one without to its Partition. A zero
// Timestamp is the time of the commit.
type Records []*kgo.Record

// Len implements [checkpoint.Write].
func (r Records) Len() int { return len(r) }

// gather returns what the epochs write, by partition and in order.
func (c *Committer) gather(ctx context.Context, epochs []checkpoint.Epoch) ([]*outbox, error) {
	var out []*outbox
	byPartition := map[partition]*outbox{}
	add := func(runs ...*wire.Run) {
		for _, run := range runs {
			key := partition{run.Topic, run.Partition}
			o := byPartition[key]
			if o == nil {
				o = &outbox{partition: key, phase: run.Phase}
				byPartition[key], out = o, append(out, o)
			}
			o.runs, o.batches = append(o.runs, run), append(o.batches, run.Batches...)
		}
	}
	for _, e := range epochs {
		for _, w := range e.Writes {
			switch w := w.(type) {
			case *wire.Run:
				add(w)
			case Records:
				runs, err := c.client.encode(ctx, w)
				if err != nil {
					return nil, err
				}
				add(runs...)
			default:
				return nil, fmt.Errorf("task %v: a Kafka transaction can't hold a write of type %T", e.Task, w)
			}
		}
		if len(e.Dead) > 0 {
			run, err := c.deadLetters(ctx, e)
			if err != nil {
				return nil, err
			}
			add(run)
		}
	}
	for _, o := range out {
		var err error
		if o.batches, err = wire.Pack(o.batches, o.runs[0].Limit); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(out, func(a, b *outbox) int { return cmp.Compare(a.topic, b.topic) })
	return slices.DeleteFunc(out, sent), nil
}

func (c *Client) encode(ctx context.Context, records Records) ([]*wire.Run, error) {
	builders, now := map[partition]*wire.Builder{}, time.Now()
	for i, r := range records {
		topic, err := c.cluster.Topic(ctx, r.Topic)
		if err != nil {
			return nil, err
		}
		key := partition{r.Topic, r.Partition}
		if r.Key != nil {
			key.number = wire.Partition(r.Key, topic.Partitions())
		} else if r.Partition < 0 || r.Partition >= topic.Partitions() {
			return nil, fmt.Errorf("record %d: topic %q has no partition %d", i, r.Topic, r.Partition)
		}
		b := builders[key]
		if b == nil {
			b = &wire.Builder{}
			if b.Limit, err = c.limit(ctx, r.Topic); err != nil {
				return nil, err
			}
			builders[key] = b
		}
		headers := wire.EncodeHeaders(r.Headers)
		if err := wire.CheckSize(len(r.Key)+len(r.Value)+len(headers), r.Topic, b.Limit); err != nil {
			return nil, fmt.Errorf("record %d: %w", i, err)
		}
		stamp := r.Timestamp
		if stamp.IsZero() {
			stamp = now
		}
		b.Append(stamp.UnixMilli(), r.Key, r.Value, headers)
	}
	var runs []*wire.Run
	for key, b := range builders {
		runs = append(runs, &wire.Run{Topic: key.topic, Partition: key.number, Limit: b.Limit, Batches: b.Finish()})
	}
	return runs, nil
}

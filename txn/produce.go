package txn

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/internal/backoff"
	"github.com/penstock-go/penstock/internal/hook"
	"github.com/penstock-go/penstock/internal/topics"
	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/processor"
)

// Tasks hand over finished batches, so they are sent as they are and not
// through franz-go's producer, which would take each record apart and encode it
// again on the way. A partition has one batch in flight, so none can overtake.

// maxRequest is about the most that one produce request carries.
const maxRequest = 1 << 20

var requests = sync.Pool{New: func() any { return new([]byte) }}

// outbox is what a transaction has yet to write to one partition.
type outbox struct {
	partition
	phase    wire.Phase
	runs     []*wire.Run // those not yet stored to their end
	ahead    int         // records of the first of them that are
	batches  []wire.Batch
	sequence int32
	target   topics.Topic
}

// produce returns once every batch has been stored.
func (p *producer) produce(ctx context.Context, out []*outbox) error {
	if !p.bumps && !p.plain && len(out) > 0 {
		if err := p.addPartitions(ctx, out); err != nil {
			return err
		}
	}
	for _, o := range out {
		o.sequence = p.sequences[o.partition]
	}
	left := slices.Clone(out)
	wait := backoff.Backoff{Min: 2 * time.Millisecond, Max: 250 * time.Millisecond}
	for {
		err := p.toLeaders(ctx, left)
		if err == nil {
			break
		}
		if !processor.IsTransient(err) || !wait.Wait(ctx) {
			return err
		}
		left = slices.DeleteFunc(left, sent)
		var names []string
		for _, o := range left {
			names = append(names, o.topic)
		}
		slices.Sort(names)
		_, _ = p.cluster.Describe(ctx, slices.Compact(names)...) // if it fails, so will the next try
	}
	for _, o := range out {
		p.sequences[o.partition] = o.sequence
	}
	return nil
}

func sent(o *outbox) bool { return len(o.batches) == 0 }

// toLeaders empties the outboxes. It returns a transient error only if sending
// the rest again is safe: the broker knows a second copy by its sequence number.
func (p *producer) toLeaders(ctx context.Context, out []*outbox) (err error) {
	byBroker := map[int32][]*outbox{}
	for _, o := range out {
		if o.target, err = p.cluster.Topic(ctx, o.topic); err != nil {
			return err
		}
		if o.number >= o.target.Partitions() || o.target.Leaders[o.number].Broker < 0 {
			return o.failure(kerr.LeaderNotAvailable)
		}
		broker := o.target.Leaders[o.number].Broker
		byBroker[broker] = append(byBroker[broker], o)
	}
	var brokers errgroup.Group
	for broker, out := range byBroker {
		brokers.Go(func() error { return p.toLeader(ctx, broker, out) })
	}
	return brokers.Wait()
}

// toLeader sends each partition's first batch before it uses several writers. For
// those the broker asks the coordinator, and of two requests that wait to ask for
// one producer, it refuses the earlier with NOT_ENOUGH_REPLICAS.
func (p *producer) toLeader(ctx context.Context, broker int32, out []*outbox) error {
	for first := out; len(first) > 0 && !p.plain; {
		n, err := p.send(ctx, p.cluster.Client, broker, first)
		if err != nil {
			return err
		}
		first = first[n:]
	}
	if out = slices.DeleteFunc(out, sent); len(out) == 0 {
		return nil
	}
	var writers errgroup.Group
	for n, out := range deal(out) {
		writers.Go(func() error { return p.sendAll(ctx, n, broker, out) })
	}
	return writers.Wait()
}

func (p *producer) sendAll(ctx context.Context, n int, broker int32, out []*outbox) error {
	writer, err := p.writer(n)
	if err != nil {
		return err
	}
	for ; len(out) > 0; out = slices.DeleteFunc(out, sent) {
		if _, err := p.send(ctx, writer, broker, out); err != nil {
			return err
		}
	}
	return nil
}

// send writes the first batch of as many outboxes as fit one request, and returns
// how many that is. Those of a topic are next to each other.
func (p *producer) send(ctx context.Context, writer *kgo.Client, broker int32, out []*outbox) (int, error) {
	scratch := requests.Get().(*[]byte)
	buf := (*scratch)[:0]
	req := kmsg.NewPtrProduceRequest()
	if req.Acks = -1; !p.plain {
		req.TransactionID = &p.name
	}
	if deadline, ok := ctx.Deadline(); ok {
		req.TimeoutMillis = int32(max(time.Until(deadline).Milliseconds(), 1))
	}
	for i, o := range out {
		if i > 0 && len(buf)+len(o.batches[0].Data) > maxRequest {
			out = out[:i]
			break
		}
		if i == 0 || out[i-1].topic != o.topic {
			req.Topics = append(req.Topics, kmsg.ProduceRequestTopic{Topic: o.topic, TopicID: o.target.ID})
		}
		start := len(buf)
		buf = p.frame(buf, o.batches[0], o.sequence)
		t := &req.Topics[len(req.Topics)-1]
		t.Partitions = append(t.Partitions, kmsg.ProduceRequestTopicPartition{Partition: o.number, Records: buf[start:]})
	}
	resp, err := req.RequestWith(ctx, writer.Broker(int(broker)))
	if err != nil {
		return 0, topics.Classify(fmt.Errorf("write to broker %d: %w", broker, err))
	}
	*scratch = buf
	requests.Put(scratch)
	if err := acknowledge(resp, out); err != nil {
		return 0, err
	}
	hook.At(ctx, hook.Producing)
	return len(out), nil
}

// frame appends a batch with its header.
func (p *producer) frame(dst []byte, b wire.Batch, sequence int32) []byte {
	start, attributes := len(dst), int16(b.Codec)
	if !p.plain {
		attributes |= wire.TransactionalBit
	}
	if p.id < 0 {
		sequence = -1
	}
	dst = (&kmsg.RecordBatch{
		Length: int32(wire.HeaderSize - wire.LengthEnd + len(b.Data)), PartitionLeaderEpoch: -1, Magic: 2,
		Attributes: attributes, LastOffsetDelta: b.Count - 1,
		FirstTimestamp: b.FirstTime, MaxTimestamp: b.MaxTime,
		ProducerID: p.id, ProducerEpoch: p.epoch, FirstSequence: sequence,
		NumRecords: b.Count, Records: b.Data,
	}).AppendTo(dst)
	binary.BigEndian.PutUint32(dst[start+wire.CRCAt:], wire.Checksum(dst[start:]))
	return dst
}

// acknowledge moves each outbox past the batch that the broker has stored.
func acknowledge(resp *kmsg.ProduceResponse, out []*outbox) (failure error) {
	type key struct {
		name   string
		id     [16]byte
		number int32
	}
	answers := map[key]kmsg.ProduceResponseTopicPartition{}
	for _, t := range resp.Topics {
		for _, r := range t.Partitions {
			answers[key{t.Topic, t.TopicID, r.Partition}] = r
		}
	}
	for _, o := range out {
		r, ok := answers[key{name: o.topic, number: o.number}]
		if !ok {
			r, ok = answers[key{id: o.target.ID, number: o.number}]
		}
		err := kerr.ErrorForCode(r.ErrorCode)
		switch {
		case !ok:
			err = errors.New("the answer leaves the partition out")
		case err != nil && r.ErrorMessage != nil:
			err = fmt.Errorf("%w %s", err, *r.ErrorMessage)
		case err == nil:
			o.stored(r.BaseOffset)
			continue
		}
		if failure == nil || processor.IsTransient(failure) {
			failure = o.failure(err)
		}
	}
	return failure
}

func (o *outbox) stored(baseOffset int64) {
	count := o.batches[0].Count
	o.batches = o.batches[1:]
	o.sequence = (o.sequence + count) & math.MaxInt32 // sequence numbers wrap to zero
	// A batch may hold the ends of several runs. Each epoch reaches the local
	// database by itself, so each must know its own.
	for o.ahead += int(count); len(o.runs) > 0 && o.runs[0].Len() <= o.ahead; o.runs = o.runs[1:] {
		o.ahead -= o.runs[0].Len()
		o.runs[0].NextOffset = baseOffset + int64(count) - int64(o.ahead)
	}
}

func (o *outbox) failure(cause error) error {
	err := fmt.Errorf("write topic %q partition %d: %w", o.topic, o.number, cause)
	if topics.Is(err, kerr.ConcurrentTransactions) {
		return processor.Transient(err)
	}
	return topics.Classify(err)
}

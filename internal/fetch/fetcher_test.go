package fetch_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/align"
	"github.com/penstock-go/penstock/internal/fetch"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/internal/topics"
)

const (
	patience = time.Minute
	budget   = 256 << 10
)

// A bench is a fetcher, and a topic of two partitions.
type bench struct {
	*testing.T
	*fetch.Fetcher
	brokers []string
	topic   topics.Topic
}

func newBench(t *testing.T) *bench {
	t.Parallel()
	b, name := &bench{T: t, brokers: testenv.Kafka(t)}, testenv.Name(t, "topic")
	testenv.CreateTopic(t, b.brokers, name, 2)
	cluster, err := topics.Connect(t.Context(), kgo.SeedBrokers(b.brokers...))
	b.check(err)
	t.Cleanup(cluster.Close)
	b.topic, err = cluster.Topic(t.Context(), name)
	b.check(err)
	b.Fetcher = fetch.New(cluster, budget, fetch.Settings{})
	t.Cleanup(b.Close)
	return b
}

func (b *bench) check(errs ...error) {
	b.Helper()
	if err := cmp.Or(errs...); err != nil {
		b.Fatal(err)
	}
}

// write stores n batches, each of one record that does not compress.
func (b *bench) write(partition int32, n, size int) {
	client := testenv.Client(b, b.brokers, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	for range n {
		value := make([]byte, size)
		rand.Read(value)
		b.check(client.ProduceSync(b.Context(), &kgo.Record{Topic: b.topic.Name, Partition: partition, Value: value}).FirstErr())
	}
}

func (b *bench) open(partition int32, offset int64) *align.Input {
	cursor := b.Open(b.topic, partition, offset, make(chan struct{}, 1))
	b.Cleanup(cursor.Close)
	return &align.Input{Source: cursor, Next: offset}
}

func cursorOf(in *align.Input) *fetch.Cursor { return in.Source.(*fetch.Cursor) }

// want reads up to next, and fails unless it gave these offsets.
func (b *bench) want(in *align.Input, next int64, offsets ...int64) {
	b.Helper()
	var got []int64
	testenv.Eventually(b, patience, "records", func() bool {
		for {
			ok, err := in.Peek()
			if b.check(err); !ok {
				return in.Next >= next
			}
			got = append(got, in.Head.Offset)
			in.Consume()
		}
	})
	if !slices.Equal(got, offsets) || in.Next != next {
		b.Fatalf("read offsets %v up to %d, want %v up to %d", got, in.Next, offsets, next)
	}
}

func upTo(n int64) (offsets []int64) {
	for offset := range n {
		offsets = append(offsets, offset)
	}
	return offsets
}

func TestUnreadCursorPausesAndHoldsUpNoOther(t *testing.T) {
	b := newBench(t)
	b.write(0, 40, 20<<10)
	unread := b.open(0, 0)
	testenv.Eventually(t, patience, "a pause", cursorOf(unread).Paused)

	b.write(1, 40, 20<<10)
	b.want(b.open(1, 0), 40, upTo(40)...)
	b.write(0, 1, 1)
	testenv.Eventually(t, patience, "the paused cursor to learn of the new end", func() bool { return cursorOf(unread).End() == 41 })
	b.want(unread, 41, upTo(41)...)
}

func TestBatchesLargerThanTheBudget(t *testing.T) {
	b := newBench(t)
	b.write(0, 3, 3*budget)
	b.write(1, 3, 3*budget)
	ahead := b.open(0, 0)
	testenv.Eventually(t, patience, "the budget to be spent", cursorOf(ahead).Paused)
	awaited := b.open(1, 0)
	cursorOf(ahead).Park()
	b.want(awaited, 3, 0, 1, 2)
	b.want(ahead, 3, 0, 1, 2)
}

func TestCursorsShareAPartition(t *testing.T) {
	b := newBench(t)
	b.write(0, 3, 10)
	first := b.open(0, 0)
	b.want(first, 3, 0, 1, 2)
	second := b.open(0, 1)
	b.want(second, 3, 1, 2)
	b.write(0, 1, 10)
	b.want(first, 4, 3)
	b.want(second, 4, 3)
}

func TestOpenTransactionIsNotTheEnd(t *testing.T) {
	b := newBench(t)
	writer := testenv.Client(t, b.brokers, kgo.TransactionalID(b.topic.Name), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	b.check(writer.BeginTransaction(), writer.ProduceSync(t.Context(), &kgo.Record{Topic: b.topic.Name}).FirstErr())
	b.write(0, 1, 10)
	in := b.open(0, 0)
	testenv.Eventually(t, patience, "the cursor to run dry", cursorOf(in).Dry)
	if b.want(in, 0); in.Source.Idle() {
		t.Error("a cursor behind an open transaction is idle")
	}
	b.check(writer.EndTransaction(t.Context(), kgo.TryAbort))
	b.want(in, 3, 1)
	testenv.Eventually(t, patience, "the cursor to be idle", in.Source.Idle)
}

func TestReadToFails(t *testing.T) {
	b := newBench(t)
	ignore := func(align.Chunk) error { return nil }
	if err := b.ReadTo(t.Context(), b.topic, 0, 5, 6, ignore); !errors.Is(err, kerr.OffsetOutOfRange) {
		t.Errorf("past the end, ReadTo returned %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := b.ReadTo(ctx, b.topic, 0, 0, 1, ignore); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with nothing to read, ReadTo returned %v", err)
	}
}

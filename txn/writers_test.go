package txn_test

import (
	"bytes"
	"context"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/internal/testenv/kafkaproxy"
	"github.com/penstock-go/penstock/txn"
)

// largeWrite has more than two full batches for each of two partitions.
func largeWrite(topic string) (records txn.Records) {
	noise := rand.NewChaCha8([32]byte{})
	for i := range 24 {
		value := make([]byte, 200<<10)
		_, _ = noise.Read(value)
		records = append(records, &kgo.Record{Topic: topic, Partition: int32(i % 2), Value: value})
	}
	return records
}

// A broker would refuse one of them, and count that as a lack of replicas.
func TestPartitionsFirstBatchesGoOneAtATime(t *testing.T) {
	eachVersion(t, func(t *testing.T, version kgo.Opt) {
		var writes atomic.Int32
		p := newPlace(t, version, kgo.Dialer(kafkaproxy.Dialer(func(_ context.Context, r kafkaproxy.Request, send kafkaproxy.Send) []byte {
			if r.Key() != kmsg.Produce {
				return send(r)
			}
			if n := writes.Add(1); n <= 2 {
				if time.Sleep(200 * time.Millisecond); writes.Load() > n {
					t.Errorf("another write was sent beside number %d", n)
				}
			}
			return send(r)
		})))
		if len(p.brokers) > 1 {
			t.Skip("the partitions may have different leaders, which are written to at once")
		}
		c := p.committer(txn.Config{})
		epochs := p.open(c, -1)
		epochs[0].Writes[0] = largeWrite(p.topic)
		p.check(c.Commit(t.Context(), epochs))
		if got := len(p.settled(p.topic)); got != 24 {
			t.Errorf("%d of 24 records are committed", got)
		}
	})
}

func TestLargeWriteKeepsItsOrderThroughACut(t *testing.T) {
	eachVersion(t, func(t *testing.T, version kgo.Opt) {
		var cable testenv.Cable
		var writes atomic.Int32
		cable.Tap = func(key kmsg.Key) bool {
			if key == kmsg.Produce && writes.Add(1) == 3 {
				cable.Cut(false)
			}
			return true
		}
		p := newPlace(t, version, kgo.Dialer(cable.Dial))
		c, records := p.committer(txn.Config{}), largeWrite(p.topic)
		epochs := p.open(c, -1)
		epochs[0].Writes[0] = records
		p.check(c.Commit(t.Context(), epochs))

		got, next := p.settled(p.topic), [2]int{0, 1}
		if len(got) != len(records) {
			t.Fatalf("%d of %d records are committed", len(got), len(records))
		}
		for _, r := range got {
			if !bytes.Equal(r.Value, records[next[r.Partition]].Value) {
				t.Fatalf("partition %d offset %d is not record %d", r.Partition, r.Offset, next[r.Partition])
			}
			next[r.Partition] += 2
		}
	})
}

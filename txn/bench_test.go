//go:build unix

package txn_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/align"
	"github.com/penstock-go/penstock/internal/fetch"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/internal/topics"
	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/txn"
)

// BenchmarkRecords sets the batch path beside franz-go's producer and consumer,
// on the same 100-byte values, with Snappy on both sides. It needs real Kafka,
// as an embedded broker's CPU time would count as the client's.
func BenchmarkRecords(b *testing.B) {
	const perTransaction, backlog = 50_000, 20
	brokers := testenv.RealKafka(b)
	values, random := make([][]byte, perTransaction), rand.New(rand.NewPCG(1, 2))
	for i := range values {
		values[i] = fmt.Appendf(nil, `{"order":"%016x","customer":"%08d","amount":%06d,"currency":"EUR","state":"paid"}%10s`,
			random.Uint64(), random.IntN(1e8), random.IntN(1e6), "")[:100]
	}
	write := func(p *place, c *txn.Committer, at checkpoint.Checkpoint) {
		builder, now := wire.Builder{Limit: wire.DefaultLimit}, time.Now().UnixMilli()
		for _, value := range values {
			builder.Append(now, nil, value, nil)
		}
		run := &wire.Run{Topic: p.topic, Limit: builder.Limit, Batches: builder.Finish()}
		p.check(c.Commit(p.Context(), []checkpoint.Epoch{{Task: p.task(), From: at, To: at, Writes: []checkpoint.Write{run}}}))
	}
	writer := func(p *place) func() {
		c := p.committer(txn.Config{})
		at := p.open(c, none)[0].From
		return func() { write(p, c, at) }
	}

	b.Run("write/batches", func(b *testing.B) { measure(b, perTransaction, writer(newPlace(b))) })
	b.Run("write/kgo", func(b *testing.B) {
		p := newPlace(b)
		client := testenv.Client(b, brokers, kgo.TransactionalID(p.group), kgo.RecordPartitioner(kgo.ManualPartitioner()),
			kgo.ProducerBatchCompression(kgo.SnappyCompression()), kgo.ManualFlushing(), kgo.MaxBufferedRecords(perTransaction))
		records := make([]kgo.Record, perTransaction) // reused, to spare it the allocations
		measure(b, perTransaction, func() {
			p.check(client.BeginTransaction())
			var failure error
			promise, now := func(_ *kgo.Record, err error) { failure = cmp.Or(failure, err) }, time.Now()
			for i, value := range values {
				records[i] = kgo.Record{Topic: p.topic, Value: value, Timestamp: now}
				client.Produce(context.Background(), &records[i], promise)
			}
			p.check(client.Flush(b.Context()))
			p.check(failure, client.EndTransaction(b.Context(), kgo.TryCommit))
		})
	})

	p := newPlace(b)
	fill := writer(p)
	for range backlog {
		fill()
	}
	const records = backlog * perTransaction
	wantAll := func(b *testing.B, bytes int) {
		if bytes != records*100 {
			b.Fatalf("read %d bytes, want %d", bytes, records*100)
		}
	}
	b.Run("read/batches", func(b *testing.B) {
		cluster, err := topics.Connect(b.Context(), kgo.SeedBrokers(brokers...))
		p.check(err)
		defer cluster.Close()
		topic, err := cluster.Topic(b.Context(), p.topic)
		p.check(err)
		fetcher := fetch.New(cluster, 24<<20, fetch.Settings{})
		defer fetcher.Close()
		measure(b, records, func() {
			bytes := 0
			p.check(fetcher.ReadTo(b.Context(), topic, 0, 0, records+backlog, func(c align.Chunk) error { // markers take offsets too
				return wire.Each([]wire.Batch{c.Batch}, func(r *wire.Record) { bytes += len(r.Value) })
			}))
			wantAll(b, bytes)
		})
	})
	b.Run("read/kgo", func(b *testing.B) {
		measure(b, records, func() {
			client := testenv.Client(b, brokers, kgo.ConsumeTopics(p.topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
			defer client.Close()
			bytes := 0
			for bytes < records*100 {
				fetches := client.PollFetches(b.Context())
				p.check(fetches.Err())
				fetches.EachRecord(func(r *kgo.Record) { bytes += len(r.Value) })
			}
			wantAll(b, bytes)
		})
	})
}

// measure reports the process's CPU time for each of the records that op handles.
func measure(b *testing.B, records int, op func()) {
	cpu := func() int64 {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	op() // connects, and fills the pools
	b.ReportAllocs()
	before := cpu()
	for b.Loop() {
		op()
	}
	b.ReportMetric(float64(cpu()-before)/float64(b.N*records), "cpu-ns/record")
}

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

// BenchmarkQuery times single calls of Get for random keys of a count, while the
// app takes 20,000 records a second. The package's comment has the method.
func BenchmarkQuery(b *testing.B) {
	for _, c := range []struct {
		name   string
		keys   int
		memory int64
	}{{"in memory", 10_000, 0}, {"on disk", 1_000_000, 0}, {"beyond the cache", 1_000_000, 16 << 20}} {
		b.Run(c.name, func(b *testing.B) { timeQueries(b, c.keys, c.memory) })
	}
}

func timeQueries(b *testing.B, keys int, memory int64) {
	k, err := dial(realBrokers(b))
	if err != nil {
		b.Fatal(err)
	}
	defer k.admin.Close()
	in := testenv.Name(b, "bench")
	testenv.CreateTopic(b, k.brokers, in, partitions)
	key := func(i int) string { return fmt.Sprintf("user-%08d", i) }
	producer, sent := testenv.Client(b, k.brokers), new(atomic.Int64)
	send := func(i int) {
		sent.Add(1)
		producer.Produce(b.Context(), &kgo.Record{Topic: in, Key: []byte(key(i)), Value: []byte("1")}, nil)
	}
	for i := range keys {
		send(i)
	}
	t := stream.NewTopology()
	counts := t.From(stream.NewTopic(in, serde.String, serde.String)).Count("counts").Store()
	app, stop := runApp(b, t, stream.Config{Name: in + "-app", Brokers: k.brokers, Memory: memory})
	caughtUp := func() bool {
		left := sent.Load()
		for _, task := range app.Status() {
			for _, input := range task.Inputs {
				left -= input.Committed
			}
		}
		return left == 0
	}
	testenv.Eventually(b, patience, "the keys to be counted", caughtUp)

	ctx, cancel := context.WithCancel(b.Context())
	var feeding sync.WaitGroup
	feeding.Go(func() {
		tick := time.NewTicker(10 * time.Millisecond)
		defer tick.Stop()
		for ; ctx.Err() == nil; <-tick.C {
			for range 200 {
				send(rand.IntN(keys))
			}
		}
	})
	var took []time.Duration
	for b.Loop() {
		wanted := key(rand.IntN(keys))
		began := time.Now()
		n, _, err := app.Get(ctx, counts, wanted)
		if took = append(took, time.Since(began)); n < 1 || err != nil {
			b.Fatalf("%s has the count %d: %v", wanted, n, err)
		}
	}
	cancel()
	feeding.Wait()
	testenv.Eventually(b, patience, "the last commit", caughtUp)
	var total int64
	for row, err := range app.Scan(b.Context(), counts, nil, nil) {
		if total += row.Value; err != nil {
			b.Fatal(err)
		}
	}
	if stop(); total != sent.Load() {
		b.Fatalf("the counts add up to %d, of %d records", total, sent.Load())
	}
	slices.Sort(took)
	b.ReportMetric(float64(took[len(took)/2].Nanoseconds())/1000, "median-µs")
	b.ReportMetric(float64(took[len(took)*99/100].Nanoseconds())/1000, "p99-µs")
	if err := k.remove(b.Context(), in); err != nil {
		b.Fatal(err)
	}
}

// BenchmarkGlobal reports the time of a lookup of a random key in a global table of
// 100,000 rows that fits the cache, with no broker.
func BenchmarkGlobal(b *testing.B) {
	const rows, lookups = 100_000, 10
	in, names := stream.NewTopic("in", serde.String, serde.String), stream.NewTopic("names", serde.String, serde.String)
	keys := make([]string, rows)
	for i := range keys {
		keys[i] = fmt.Sprintf("user-%08d", i)
	}
	t := stream.NewTopology()
	s := t.From(in).FlatMap(func(_, _ string, emit func(string)) error {
		for range lookups * rows {
			emit(keys[rand.IntN(rows)])
		}
		return nil
	})
	s.LookupGlobal(t.Global(names, "names"), "name", func(_, v string) (string, bool) { return v, true }, func(v string, name *string) (string, error) {
		if name == nil || *name != v {
			return "", fmt.Errorf("the row of %s is wrong", v)
		}
		return "", stream.Skip
	})
	d := streamtest.New(b, t, stream.Config{}, 1)
	for _, k := range keys {
		d.Send(names, k, k, d.Now())
	}
	round := func() {
		d.Send(in, "", "", d.Now())
		if err := d.Drain(); err != nil {
			b.Fatal(err)
		}
	}
	round() // fills the cache
	for b.Loop() {
		round()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*lookups*rows), "ns/lookup")
}

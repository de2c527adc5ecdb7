package main

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

// BenchmarkAsync reports the records a second of slow calls on one partition.
// The package's comment has the method.
func BenchmarkAsync(b *testing.B) {
	const records = 500_000
	k, err := dial(realBrokers(b))
	if err != nil {
		b.Fatal(err)
	}
	defer k.admin.Close()
	in := testenv.Name(b, "bench")
	testenv.CreateTopic(b, k.brokers, in, 1)
	events := make([]*kgo.Record, records)
	for i := range events {
		key, value := event(i, nil, nil)
		events[i] = &kgo.Record{Topic: in, Key: key, Value: value}
	}
	testenv.Produce(b, k.brokers, events...)

	var elapsed time.Duration
	for b.Loop() {
		elapsed += callSlowly(b, k, in, records)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(b.N*records)/elapsed.Seconds(), "records/s")
}

func callSlowly(b *testing.B, k *kafka, in string, records int) time.Duration {
	out := testenv.Name(b, "bench")
	testenv.CreateTopic(b, k.brokers, out, partitions)
	began := sync.OnceValue(time.Now)
	t := stream.NewTopology()
	t.From(stream.NewTopic(in, serde.String, serde.String)).Async("call", 500, func(_ context.Context, _, value string) (string, error) {
		began()
		time.Sleep(10 * time.Millisecond)
		return value, nil
	}).To(stream.NewTopic(out, serde.String, serde.String))

	app, stop := runApp(b, t, stream.Config{Name: out + "-app", Brokers: k.brokers})
	testenv.Eventually(b, patience, "the last commit", func() bool {
		tasks := app.Status()
		return len(tasks) == 1 && len(tasks[0].Inputs) == 1 && tasks[0].Inputs[0].Committed == int64(records)
	})
	elapsed := time.Since(began())
	stop()
	if err := k.check(b.Context(), out, &copyChecker{want: records}); err != nil {
		b.Fatal(err)
	}
	return elapsed
}

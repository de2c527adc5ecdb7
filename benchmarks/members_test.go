package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

// This file has what the benchmarks of consumer groups share.

// realBrokers returns the brokers that the environment names, or starts one.
func realBrokers(b *testing.B) []string {
	if os.Getenv(testenv.BrokersVar) != "" {
		return testenv.RealKafka(b)
	}
	cluster, err := startBroker(b.Context(), false)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { cluster.Close() })
	return cluster.Addrs()
}

// runApp runs an instance until stop is called, or the benchmark ends.
func runApp(b *testing.B, t *stream.Topology, c stream.Config) (app *stream.App, stop func()) {
	c.StateDir = b.TempDir()
	app, err := stream.NewApp(t, c)
	if err != nil {
		b.Fatal(err)
	}
	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := app.Run(ctx); err != nil {
			b.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	b.Cleanup(stop)
	return app, stop
}

// awaitShares waits until the instances run even shares of so many tasks.
func awaitShares(b *testing.B, tasks int, apps ...*stream.App) {
	testenv.Eventually(b, patience, "even shares", func() bool {
		total := 0
		for _, app := range apps {
			status := app.Status()
			total += len(status)
			if len(status) < tasks/len(apps) || slices.ContainsFunc(status, func(s stream.TaskStatus) bool { return s.State != stream.Running }) {
				return false
			}
		}
		return total == tasks
	})
}

// counting answers each record with the count of its key, from a store. First
// it shows visit the record's key.
func counting(app string, visit func(key string)) *stream.Topology {
	return countingAfter(app, func(key string, _ func(string) int64) error { visit(key); return nil })
}

// countingAfter is counting with a visit that can read the store, and fail.
func countingAfter(app string, visit func(key string, count func(string) int64) error) *stream.Topology {
	t, counts := stream.NewTopology(), store.New("counts", serde.String, serde.Int64)
	t.From(stream.NewTopic(app+"-in", serde.String, serde.String)).Process("count", func() processor.Func[string, string, string] {
		return func(c *processor.Context[string, string], r processor.Record[string, string]) error {
			if err := visit(r.Key, func(key string) int64 { n, _ := counts.Get(c, key); return n }); err != nil {
				return err
			}
			n, _ := counts.Get(c, r.Key)
			counts.Put(c, r.Key, n+1)
			c.Emit(r.Value + "=" + strconv.FormatInt(n+1, 10))
			return nil
		}
	}, counts).To(stream.NewTopic(app+"-out", serde.String, serde.String))
	return t
}

// longestGaps reports the longest gap of each kind, over all iterations of run.
func longestGaps(b *testing.B, run func(report func(kind string, gap time.Duration))) {
	longest := map[string]time.Duration{}
	for b.Loop() {
		run(func(kind string, gap time.Duration) { longest[kind] = max(longest[kind], gap) })
	}
	b.ReportMetric(0, "ns/op")
	for kind, gap := range longest {
		b.ReportMetric(gap.Seconds(), "s-"+kind)
	}
}

// beatEvery is the least commit gap that a drumbeat can show.
const beatEvery = 50 * time.Millisecond

// A drumbeat sends the next number to each partition of a counting app's input
// at a steady rate, and notes when a read_committed reader sees each answer.
type drumbeat struct {
	b    *testing.B
	app  string
	keys []string // one for each partition

	stopSending, stopReading func()

	mu   sync.Mutex
	sent int
	seen [][]time.Time // by partition
	err  error
}

func startDrumbeat(b *testing.B, brokers []string, width int) *drumbeat {
	d := &drumbeat{b: b, app: testenv.Name(b, "bench"), keys: make([]string, width), seen: make([][]time.Time, width)}
	for i := 0; slices.Contains(d.keys, ""); i++ {
		d.keys[javaPartitioner.Partition(&kgo.Record{Key: []byte(strconv.Itoa(i))}, width)] = strconv.Itoa(i)
	}
	testenv.CreateTopic(b, brokers, d.app+"-in", width)
	testenv.CreateTopic(b, brokers, d.app+"-out", width)
	client := testenv.Client(b, brokers, kgo.DefaultProduceTopic(d.app+"-in"), kgo.ProducerLinger(time.Millisecond),
		kgo.ConsumeTopics(d.app+"-out"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	tick := time.Tick(beatEvery)
	d.stopSending = d.repeat(func(context.Context) { <-tick; d.send(client) })
	d.stopReading = d.repeat(func(ctx context.Context) { client.PollFetches(ctx).EachRecord(d.note) })
	return d
}

func (d *drumbeat) repeat(step func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(d.b.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			step(ctx)
		}
	})
	stop = func() { cancel(); running.Wait() }
	d.b.Cleanup(stop)
	return stop
}

func (d *drumbeat) send(client *kgo.Client) {
	var records []*kgo.Record
	for _, key := range d.keys {
		records = append(records, kgo.KeyStringRecord(key, strconv.Itoa(d.sent+1)))
	}
	err := client.ProduceSync(context.Background(), records...).FirstErr()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sent, d.err = d.sent+1, errors.Join(d.err, err)
}

func (d *drumbeat) note(r *kgo.Record) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.seen[r.Partition] = append(d.seen[r.Partition], time.Now())
	if n := len(d.seen[r.Partition]); d.err == nil && string(r.Value) != fmt.Sprintf("%d=%d", n, n) {
		d.err = fmt.Errorf("answer %d of partition %d is %s", n, r.Partition, r.Value)
	}
}

// catchUp waits for the answers to all that has been sent so far.
func (d *drumbeat) catchUp() {
	d.mu.Lock()
	sent := d.sent
	d.mu.Unlock()
	testenv.Eventually(d.b, patience, "the answers", func() bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.err != nil {
			d.b.Fatal(d.err)
		}
		return !slices.ContainsFunc(d.seen, func(answers []time.Time) bool { return len(answers) < sent })
	})
}

// finish fails unless each record has had its answer once, and in order.
func (d *drumbeat) finish() {
	d.stopSending()
	d.catchUp()
	d.stopReading()
	if d.err != nil {
		d.b.Fatal(d.err)
	}
}

// longestGap returns the longest that a partition waited for an answer, of the
// waits that ended after a time.
func (d *drumbeat) longestGap(partition int, after time.Time) (longest time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	seen := d.seen[partition]
	for i := 1; i < len(seen); i++ {
		if seen[i].After(after) {
			longest = max(longest, seen[i].Sub(seen[i-1]))
		}
	}
	return longest
}

// Package limits runs the workloads that strain the memory budget, each in a
// process of its own on real Kafka. The test checks their results at a small
// size, and the benchmark also measures time and memory at the full one.
package limits

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"log"
	"maps"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

type text = stream.Stream[string, string]

// A workload is a topology and its input, at any size.
type workload struct {
	small, full int
	partitions  func(n int) int
	steps       func(in text) text
	// load writes the input, and says what results and dead letters are due.
	load func(in *testenv.Loader, n int, want *tally)
}

// TestMain also serves as the worker, which saves building one.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "worker" {
		if err := work(os.Args[2], os.Args[3], os.Args[4], os.Args[5]); err != nil {
			log.Fatal(err)
		}
		return
	}
	m.Run()
}

func work(name, app, dir, memory string) error {
	t := stream.NewTopology()
	workloads[name].steps(t.From(stream.NewTopic(app+"-in", serde.String, serde.String))).To(stream.NewTopic(app+"-out", serde.String, serde.String))
	c := stream.Config{Name: app, StateDir: dir, Brokers: strings.Split(os.Getenv(testenv.BrokersVar), ","), DeadLetters: stream.DeadLetters{Accept: stream.AcceptAll}}
	var err error
	if c.Memory, err = strconv.ParseInt(memory, 10, 64); err != nil {
		return err
	}
	a, err := stream.NewApp(t, c)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	return a.Run(ctx)
}

// A tally stands for a collection of records in any order.
type tally struct{ count, sum uint64 }

var seed = maphash.MakeSeed()

func (t *tally) add(dead bool, key, value []byte) {
	t.count++
	t.sum += maphash.Comparable(seed, struct {
		dead       bool
		key, value uint64
	}{dead, maphash.Bytes(seed, key), maphash.Bytes(seed, value)})
}

// run checks a workload's results, and returns what they cost.
func run(tb testing.TB, name string, n int, memory int64) (wall time.Duration, usage testenv.Usage) {
	w, brokers, app := workloads[name], testenv.RealKafka(tb), testenv.Name(tb, "limits")
	if runtime.GOOS != "linux" {
		tb.Skip("reads a process's use of memory from /proc")
	}
	partitions := 4
	if w.partitions != nil {
		partitions = w.partitions(n)
	}
	admin, letters := kadm.NewClient(testenv.Client(tb, brokers)), app+"-dead-letters"
	testenv.DeleteTopicsLater(tb, brokers, app) // they are large
	testenv.CreateTopic(tb, brokers, app+"-in", partitions)
	testenv.CreateTopic(tb, brokers, app+"-out", partitions)
	var got, want tally
	in := testenv.Load(tb, brokers, app+"-in")
	w.load(in, n, &want)
	in.Flush()

	self, err := os.Executable()
	if err != nil {
		tb.Fatal(err)
	}
	began := time.Now()
	p := testenv.Start(tb, self, "worker", name, app, tb.TempDir(), fmt.Sprint(memory))
	testenv.Eventually(tb, time.Minute, "the app's topics", func() bool {
		topics, err := admin.ListTopics(tb.Context())
		return cmp.Or(err, topics.Error()) == nil && topics.Has(letters)
	})
	tail := testenv.Follow(tb, brokers, app+"-out", letters)
	count := func(r *kgo.Record) { got.add(r.Topic == letters, r.Key, r.Value) }
	running := p.Running(tb.Context())
	for got.count < want.count {
		if err := tail.Poll(running, count); err != nil {
			tb.Fatalf("after %d records of %d: %v", got.count, want.count, err)
		}
	}
	wall, usage = time.Since(began), p.Usage()
	if err := p.Stop(); err != nil {
		tb.Fatal(err)
	}
	if tail.Finish(count); got != want {
		tb.Fatalf("the %d results and dead letters are not the %d that are due", got.count, want.count)
	}
	return wall, usage
}

func TestLimits(t *testing.T) {
	for name, w := range workloads {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, name, w.small, 8<<20)
		})
	}
}

// BenchmarkLimits runs each workload at a quarter of its size and in full, with
// the default budget. Give it -benchtime 1x.
func BenchmarkLimits(b *testing.B) {
	for _, name := range slices.Sorted(maps.Keys(workloads)) {
		for _, n := range []int{workloads[name].full / 4, workloads[name].full} {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				wall, usage := run(b, name, n, 0)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(wall.Seconds(), "s")
				b.ReportMetric(usage.CPU.Seconds(), "CPU-s")
				b.ReportMetric(float64(usage.PeakMiB), "peak-MiB")
				if usage.PeakMiB >= 400 {
					b.Errorf("the process had %d MiB resident after %.1f CPU-s, want under 400", usage.PeakMiB, usage.CPU.Seconds())
				}
			})
		}
	}
}

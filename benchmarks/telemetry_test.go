package main

import (
	"math"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

// BenchmarkMetrics reports what metrics add to the copy job, whose records cost
// least. Each iteration is a pass with no provider and a pass with OpenTelemetry's
// SDK, collected four times a second. The two take turns to go first.
func BenchmarkMetrics(b *testing.B) {
	const records = 1_000_000
	k, err := dial(realBrokers(b))
	if err != nil {
		b.Fatal(err)
	}
	defer k.admin.Close()
	in := testenv.Name(b, "bench")
	testenv.CreateTopic(b, k.brokers, in, partitions)
	defer removeTopics(b, k, in)
	if err := k.write(b.Context(), in, input{record: event}, 0, records); err != nil {
		b.Fatal(err)
	}

	var cpus, times []float64
	for b.Loop() {
		var cpu, elapsed [2]float64
		for turn := range 2 {
			on := (turn + len(cpus)) % 2
			cpu[on], elapsed[on] = copyWatched(b, k, in, records, on == 1)
		}
		cpus, times = append(cpus, math.Log(cpu[1]/cpu[0])), append(times, math.Log(elapsed[1]/elapsed[0]))
	}
	b.ReportMetric(0, "ns/op")
	reportAdded(b, "cpu", cpus)
	reportAdded(b, "time", times)
}

// reportAdded reports the mean of some ratios' logarithms, and its standard error, as percentages.
func reportAdded(b *testing.B, what string, logs []float64) {
	var mean, squares float64
	n := float64(len(logs))
	for _, l := range logs {
		mean, squares = mean+l/n, squares+l*l/n
	}
	b.ReportMetric(100*math.Expm1(mean), "%-more-"+what)
	b.ReportMetric(100*math.Sqrt((squares-mean*mean)/max(n-1, 1)), "±-"+what)
}

func removeTopics(b *testing.B, k *kafka, prefix string) {
	if err := k.remove(b.Context(), prefix); err != nil {
		b.Error(err)
	}
}

func cpuSeconds(b *testing.B) float64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

// copyWatched returns the CPU seconds of a pass, and the seconds from its first record to its last commit.
func copyWatched(b *testing.B, k *kafka, in string, records int64, metrics bool) (cpu, elapsed float64) {
	out := testenv.Name(b, "bench")
	testenv.CreateTopic(b, k.brokers, out, partitions)
	defer removeTopics(b, k, out)
	began := sync.OnceValue(time.Now)
	t := stream.NewTopology()
	t.From(stream.NewTopic(in, serde.String, serde.String)).Filter(func(_, _ string) bool {
		began()
		return true
	}).To(stream.NewTopic(out, serde.String, serde.String))
	c, reader := stream.Config{Name: out + "-app", Brokers: k.brokers}, metric.NewManualReader()
	if metrics {
		c.MeterProvider = metric.NewMeterProvider(metric.WithReader(reader))
	}

	runtime.GC()
	cpu = cpuSeconds(b)
	app, stop := runApp(b, t, c)
	defer stop()
	var collected metricdata.ResourceMetrics
	var last time.Time
	testenv.Eventually(b, patience, "the last commit", func() bool {
		if metrics && time.Since(last) > time.Second/4 {
			if last = time.Now(); reader.Collect(b.Context(), &collected) != nil {
				b.Fatal("the metrics can't be collected")
			}
		}
		left := records
		for _, task := range app.Status() {
			for _, input := range task.Inputs {
				left -= input.Committed
			}
		}
		return left == 0
	})
	if metrics && len(collected.ScopeMetrics) == 0 {
		b.Fatal("no metrics were reported")
	}
	return cpuSeconds(b) - cpu, time.Since(began()).Seconds()
}

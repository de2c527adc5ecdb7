//go:build wide

package wide

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

// small is a budget that state can exceed many times over in a few seconds.
const small = 16 << 20

// variations each change one thing about the base case, for the jobs that it could matter to.
var variations = []struct {
	name string
	shape
	memory int64
	cores  string
	jobs   string // or all
}{
	{name: "base"},
	{name: "10B", valueBytes: 10, jobs: "copy table get-put join"},
	{name: "1KB", valueBytes: 1000, records: 200_000, keys: 20_000, jobs: "copy table get-put join postgres-upsert pebble-write"},
	{name: "100KB", valueBytes: 100_000, records: 2000, keys: 200, jobs: "copy async table get-put join postgres-append postgres-upsert pebble-write"},
	{name: "struct-keys", structKeys: true, jobs: "count-struct get-put-struct"},
	{name: "skewed", skewed: true, jobs: "count group-count get-put sessions foreign"},
	{name: "1-partition", partitions: 1, jobs: "copy group-count get-put"},
	{name: "32-partitions", partitions: 32, jobs: "copy group-count get-put"},
	{name: "256-partitions", partitions: 256, jobs: "copy group-count get-put"},
	{name: "1-core", cores: "1", jobs: "copy count get-put"},
	// Each has about ten times the budget in its keys, as memory would hold them.
	{name: "10x-budget-400B", valueBytes: 400, records: 700_000, keys: 350_000, memory: small, jobs: "table get-put"},
	{name: "10x-budget-8B", valueBytes: 10, records: 3_500_000, keys: 20_000_000, memory: small, jobs: "count"},
}

func BenchmarkSweep(b *testing.B) {
	for _, v := range variations {
		b.Run(v.name, func(b *testing.B) {
			names := strings.Fields(v.jobs)
			if len(names) == 0 {
				names = slices.Concat(slices.Sorted(maps.Keys(jobs)), slices.Sorted(maps.Keys(sinks)))
				names = slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "-struct") })
			}
			if v.cores != "" {
				b.Setenv("GOMAXPROCS", v.cores)
			}
			in := load(b, v.shape)
			for _, name := range names {
				b.Run(name, func(b *testing.B) { run(b, in, name, v.memory) })
			}
		})
	}
}

// BenchmarkScaling runs a job whose state is twice the budget, and then with ten
// times the records and keys. It reports how many times as long the second took.
func BenchmarkScaling(b *testing.B) {
	for _, c := range []struct {
		name, job string
		shape
		memory int64
	}{
		{"small-budget/rows", "get-put", shape{valueBytes: 400, records: 200_000, keys: 80_000}, small},
		{"small-budget/counts", "count", shape{valueBytes: 10, records: 1_000_000, keys: 1_000_000}, small},
		{"default-budget/rows", "get-put", shape{valueBytes: 1000, records: 600_000, keys: 300_000}, 0},
	} {
		b.Run(c.name, func(b *testing.B) {
			var once time.Duration
			b.Run("1x", func(b *testing.B) { once = run(b, load(b, c.shape), c.job, c.memory) })
			c.records, c.keys = 10*c.records, 10*c.keys
			b.Run("10x", func(b *testing.B) {
				if took := run(b, load(b, c.shape), c.job, c.memory); once > 0 {
					b.ReportMetric(took.Seconds()/once.Seconds(), "times-as-long")
				}
			})
		})
	}
}

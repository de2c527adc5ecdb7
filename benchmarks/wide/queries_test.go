//go:build wide

package wide

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

// BenchmarkQueries times each kind of query for random keys, on an app that is at rest.
func BenchmarkQueries(b *testing.B) {
	const kept = 48 * time.Hour // beyond the input's last record
	in := load(b, shape{records: 400_000})
	s := site{Topology: stream.NewTopology(), app: testenv.Name(b, "wide-app"), input: in.topic}
	testenv.DeleteTopicsLater(b, testenv.RealKafka(b), s.app)
	records := source(s, serde.String)
	rows := records.Table("rows", store.History(kept)).Store()
	windows := records.Window(stream.Tumbling(time.Minute).Grace(kept)).Count("counts").Store()
	app := must(stream.NewApp(s.Topology, stream.Config{Name: s.app, Brokers: testenv.RealKafka(b), StateDir: b.TempDir()}))
	ctx, stop := context.WithCancel(b.Context())
	ended := make(chan error)
	go func() { ended <- app.Run(ctx) }()
	defer func() {
		stop()
		if err := <-ended; err != nil {
			b.Error(err)
		}
	}()
	testenv.Eventually(b, 2*time.Minute, caughtUp, func() bool { return committed(app) == int64(in.records+in.partitions) })

	byKey := in.byKey()
	for _, q := range []struct {
		name string
		// right reports whether the query agrees with the numbers of the key's records.
		right func(key string, records []int64) (bool, error)
	}{
		{"Get", func(key string, records []int64) (bool, error) {
			v, ok, err := app.Get(ctx, rows, key)
			return ok && number(v) == last(records), err
		}},
		{"GetAt", func(key string, records []int64) (bool, error) {
			v, ok, err := app.GetAt(ctx, rows, key, start.Add(time.Duration(records[0])*time.Millisecond))
			return ok && number(v) == records[0], err
		}},
		{"GetWindows", func(key string, records []int64) (bool, error) {
			found, err := app.GetWindows(ctx, windows, key, time.Time{}, time.Time{})
			var total int64
			for _, w := range found {
				total += w.Value
			}
			return total == int64(len(records)), err
		}},
		{"Scan-first", func(key string, records []int64) (bool, error) {
			for row, err := range app.Scan(ctx, rows, &key, nil) {
				return row.Key == key && number(row.Value) == last(records), err
			}
			return false, nil
		}},
		{"Locate", func(key string, _ []int64) (bool, error) {
			at, err := app.Locate(ctx, rows, key)
			return at.Here, err
		}},
	} {
		b.Run(q.name, func(b *testing.B) {
			for b.Loop() {
				key := in.keyOf[rand.IntN(in.records)]
				if right, err := q.right(string(textKey(nil, key)), byKey[key]); !right || err != nil {
					b.Fatalf("the answer for key %d is wrong: %v", key, err)
				}
			}
		})
	}
	b.Run("Scan-all", func(b *testing.B) {
		want := latest(in)
		for b.Loop() {
			var got tally
			for row, err := range app.Scan(ctx, rows, nil, nil) {
				got.add(number(must(row, err).Value))
			}
			if got != want {
				b.Fatalf("the rows are %+v, want %+v", got, want)
			}
		}
		b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/float64(want.count), "ns/row")
	})
}

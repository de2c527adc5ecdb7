package main

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

// BenchmarkFinalHoppingCount shows whether a record's cost depends on how many
// windows it is in. Every size has the same input and the same number of
// results. Sending is off the clock, which times the task (decoding, the
// window, its changelog and its results) and the driver's commits to memory.
func BenchmarkFinalHoppingCount(b *testing.B) {
	const (
		advance = time.Second
		keys    = 100
		perKey  = 4    // records in each advance; few, so that closing windows is much of the work
		round   = 1000 // advances in an iteration: whole windows of every size
		records = round * keys * perKey
	)
	for _, overlap := range []int{2, 10, 100, 1000} {
		b.Run(fmt.Sprintf("overlap=%d", overlap), func(b *testing.B) {
			windows := stream.Hopping(time.Duration(overlap)*advance, advance).Final()
			in := stream.NewTopic("in", serde.String, serde.String)
			out := stream.NewTopic("out", stream.WindowedCodec(serde.String, windows), serde.Int64)
			t := stream.NewTopology()
			t.From(in).Window(windows).Count("totals").To(out)
			d := streamtest.New(b, t, stream.Config{}, 1)

			sent := 0
			start := d.Now().Truncate(advance).Add(-365 * 24 * time.Hour)
			send := func() {
				for range records {
					d.Send(in, strconv.Itoa(sent%keys), "view", start.Add(time.Duration(sent)*(advance/keys/perKey)))
					sent++
				}
			}
			drain := func() {
				if err := d.Drain(); err != nil {
					b.Fatal(err)
				}
			}
			send() // a first round fills the largest window
			drain()
			for b.Loop() {
				b.StopTimer()
				send()
				b.StartTimer()
				drain()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(sent-records), "ns/record")

			// Each advance but the last has closed a window of each key.
			results := d.Read(out)
			if want := sent/perKey - keys; len(results) != want {
				b.Fatalf("%d results, want %d", len(results), want)
			}
			for _, r := range results {
				if want := min(overlap, int(r.Key.End.Sub(start)/advance)) * perKey; r.Value != int64(want) {
					b.Fatalf("%v counts %d, want %d", r.Key, r.Value, want)
				}
			}
		})
	}
}

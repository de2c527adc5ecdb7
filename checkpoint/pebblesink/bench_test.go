package pebblesink_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/checkpoint/pebblesink"
	"github.com/penstock-go/penstock/processor"
)

// BenchmarkBatch writes the same rows through the sink and in a bare synced
// batch, by turns and to a database each, and reports the ratio of their times.
func BenchmarkBatch(b *testing.B) {
	const rows = 5000
	type record = processor.Record[[]byte, []byte]
	fill := func(batch *pebble.Batch, rs []record) error {
		for i := range rs {
			if err := batch.Set(rs[i].Key, rs[i].Value, nil); err != nil {
				return err
			}
		}
		return nil
	}
	for name, newBatch := range map[string]func(*pebble.DB) *pebble.Batch{
		"plain":   func(db *pebble.DB) *pebble.Batch { return db.NewBatch() },
		"indexed": (*pebble.DB).NewIndexedBatch,
	} {
		b.Run("bare="+name, func(b *testing.B) {
			bare := openPebble(b, b.TempDir(), pebble.Options{})
			db := pebblesink.New(openPebble(b, b.TempDir(), pebble.Options{}), []byte(reserved))
			sink := pebblesink.Batch(db, fill)
			at, err := db.Open(b.Context(), task)
			must(b, err)
			var rs []record
			sides := [2]func(){func() {
				batch := newBatch(bare)
				must(b, errors.Join(fill(batch, rs), batch.Commit(pebble.Sync), batch.Close()))
			}, func() {
				w, err := sink.Render(rs)
				must(b, err)
				to := checkpoint.Checkpoint{Owner: at.Owner, Inputs: []checkpoint.Position{{Topic: "in", Next: at.Inputs[0].Next + rows}}}
				must(b, db.Commit(b.Context(), []checkpoint.Epoch{{Task: task, From: at, To: to, Writes: []checkpoint.Write{w}}}))
				at = to
			}}
			var spent [2]time.Duration
			rs = make([]record, rows)
			for round := 0; b.Loop(); round++ {
				for i := range rs {
					rs[i].Key = binary.BigEndian.AppendUint64(append(rs[i].Key[:0], "doc/"...), rand.Uint64())
					rs[i].Value = fmt.Appendf(rs[i].Value[:0], "%100x", rs[i].Key)
				}
				for turn := range 2 {
					side, start := (round+turn)%2, time.Now()
					sides[side]()
					spent[side] += time.Since(start)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(spent[0])/float64(b.N*rows), "bare-ns/row")
			b.ReportMetric(float64(spent[1])/float64(b.N*rows), "sink-ns/row")
			b.ReportMetric(float64(spent[1])/float64(spent[0]), "sink/bare")
		})
	}
}

// BenchmarkSift rejects every tenth record. The time for each should grow only
// with the logarithm of their number.
func BenchmarkSift(b *testing.B) {
	for _, n := range []int{1000, 10_000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			steps := make([]step, n)
			for i := range steps {
				if steps[i] = set(fmt.Sprint(i), "value"); i%10 == 9 {
					steps[i] = fail(errors.New("bad record"))
				}
			}
			_, db := inMemory(b)
			for b.Loop() {
				must(b, commit(b.Context(), db, task, steps...))
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/record")
		})
	}
}

package query_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

type window = processor.Record[stream.Windowed[string], string]

// show sorts each value's letters, since records are merged in no fixed order.
func show(windows []window, keep func(key string, start, end int64) bool) (all []string) {
	for _, w := range windows {
		if start, end := w.Key.Start.UnixMilli(), w.Key.End.UnixMilli(); keep(w.Key.Key, start, end) {
			all = append(all, fmt.Sprintf("%q[%013d,%d]=%s", w.Key.Key, start, end, slices.Sorted(slices.Values([]byte(w.Value)))))
		}
	}
	return all
}

// The model is the updates that a second aggregate writes to a topic.
func TestWindowsMatchTheirUpdates(t *testing.T) {
	t.Parallel()
	const grace = 6
	for _, c := range []struct {
		name    string
		windows stream.Windows
		// A window's last instant is so far from its end, and it closes so long after that.
		last, closes int64
	}{
		{"tumbling", stream.Tumbling(ms(10)), -1, 1},
		{"hopping", stream.Hopping(ms(14), ms(3)), -1, 1},
		{"hopping far", stream.Hopping(ms(60), ms(1)), -1, 1},
		{"sliding", stream.Sliding(ms(8)), 0, 1},
		{"sessions", stream.Sessions(ms(5)), 0, 6},
	} {
		for seed := range uint64(4) {
			t.Run(fmt.Sprint(c.name, "/", seed), func(t *testing.T) {
				random, w := rand.New(rand.NewPCG(seed, 2)), c.windows.Grace(ms(grace))
				updates := stream.NewTopic("updates", stream.WindowedCodec(serde.String, w), serde.String)
				topology := stream.NewTopology()
				s := topology.From(in)
				model := s.Window(w).Reduce("model", concat)
				model.To(updates)
				kept := model.Stream().Table("kept").Store()
				if seed%2 == 1 {
					s = s.GroupBy("by", func(k, _ string) string { return k })
				}
				open := []store.Def[stream.Windowed[string], string]{
					s.Window(w).Reduce("updated", concat).Store(), s.Window(w.Final()).Reduce("final", concat).Store(),
				}
				d := streamtest.New(t, topology, stream.Config{}, int32(1+seed%2))

				keys := []string{"", "a", "ab", "abc", "a\x80", "aé", "\xff"}
				now, latest := []int64{0, 1_700_000_000_000}[seed/2], int64(0)
				for range 4 {
					d.Crash(streamtest.CrashPoint(random.IntN(5)))
					for range 20 {
						now += random.Int64N(3)
						at := max(now-random.Int64N(grace), 0)
						latest = max(latest, at)
						d.Send(in, keys[random.IntN(len(keys))], string(rune('a'+random.IntN(26))), time.UnixMilli(at))
					}
					must(t, d.Advance(processor.EventTime, 0))
					all := current(d.Read(updates))
					for _, def := range append(open, kept) {
						has := func(_ string, _, end int64) bool { return def.Name() == "kept" || latest < end+c.last+c.closes+grace }
						checkScan(t, d.App(), def, show(all, has))
						for _, k := range keys {
							from := max(now-random.Int64N(30), 0)
							for _, span := range [][2]int64{{from, from + random.Int64N(20)}, {0, now + 1000}} {
								got, err := d.App().GetWindows(t.Context(), def, k, time.UnixMilli(span[0]), time.UnixMilli(span[1]))
								want := show(all, func(of string, start, end int64) bool {
									return of == k && has(of, start, end) && max(start, span[0]) <= min(end+c.last, span[1]-1)
								})
								if slices.Sort(want); err != nil || !slices.Equal(show(got, always), want) {
									t.Fatalf("at %d, %s has for %q in %v\n%v, %v; want\n%v", latest, def.Name(), k, span, show(got, always), err, want)
								}
							}
						}
					}
				}
			})
		}
	}
}

func always(string, int64, int64) bool { return true }

func current(updates []window) (all []window) {
	latest := map[stream.Windowed[string]]window{}
	for _, w := range updates {
		latest[w.Key] = w
	}
	for _, w := range latest {
		if !w.Tombstone {
			all = append(all, w)
		}
	}
	return all
}

// checkScan also gets the last window that it finds.
func checkScan(t *testing.T, app *stream.App, def store.Def[stream.Windowed[string], string], want []string) {
	t.Helper()
	var found []window
	for w, err := range app.Scan(t.Context(), def, nil, nil) {
		must(t, err)
		found = append(found, w)
	}
	got := show(found, always)
	slices.Sort(got)
	if slices.Sort(want); len(got) == 0 || !slices.Equal(got, want) {
		t.Fatalf("a scan of %s gives\n%v, want\n%v", def.Name(), got, want)
	}
	last := found[len(found)-1]
	if v, _, err := app.Get(t.Context(), def, last.Key); v != last.Value || err != nil {
		t.Fatalf("%v of %s is %q, %v; want %q", last.Key, def.Name(), v, err, last.Value)
	}
}

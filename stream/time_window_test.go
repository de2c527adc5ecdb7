package stream_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

// shape is a kind of window, in milliseconds.
type shape struct {
	kind                 string
	size, advance, grace int64
}

// manyOverlap has several pages of slices to a window. Its updates would be slow, and show nothing more.
var manyOverlap = shape{"hopping", 71, 2, 0}

var shapes = []shape{
	{"hopping", 10, 10, 0}, {"hopping", 12, 3, 0}, {"hopping", 14, 4, 0}, {"hopping", 7, 5, 0}, {"hopping", 13, 2, 0}, manyOverlap,
	{"sliding", 8, 0, 0}, {"sliding", 0, 0, 0}, {"sessions", 5, 0, 0}, {"sessions", 0, 0, 0},
}

func (s shape) windows(final bool) stream.Windows {
	size := time.Duration(s.size) * ms
	w := map[string]stream.Windows{
		"hopping": stream.Hopping(size, time.Duration(s.advance)*ms), "sliding": stream.Sliding(size), "sessions": stream.Sessions(size),
	}[s.kind].Grace(time.Duration(s.grace) * ms)
	if final {
		return w.Final()
	}
	return w
}

type window struct {
	key        string
	start, end int64
}

type windowSum struct {
	window
	sum int64
}

// last returns the last instant in w.
func (s shape) last(w window) int64 {
	if s.kind == "hopping" {
		return w.end - 1
	}
	return w.end
}

func (s shape) open(w window, now int64) bool {
	if s.kind == "sessions" {
		now -= s.size
	}
	return s.last(w)+s.grace >= now
}

// windowModel works windows out the slow way, and forgets nothing.
type windowModel struct {
	shape
	sums map[window]int64
	seen []event
	late []int64
}

// add takes in an event that arrives at event time now.
func (m *windowModel) add(e event, now int64) {
	missed := false
	switch m.kind {
	case "hopping":
		for start := e.at - e.at%m.advance; start >= 0 && start+m.size > e.at; start -= m.advance {
			if w := (window{e.key, start, start + m.size}); m.open(w, now) {
				m.sums[w] += e.value
			} else {
				missed = true
			}
		}
	case "sliding":
		from := func(start int64) window { return window{e.key, start, start + m.size} }
		first := from(max(e.at-m.size, 0))
		if missed = !m.open(first, now); !m.open(from(e.at), now) {
			break
		}
		m.seen = append(m.seen, e)
		for _, w := range append(slices.Collect(maps.Keys(m.sums)), first, from(e.at+1)) {
			if w.key != e.key || !m.open(w, now) {
				continue
			}
			m.sums[w] = 0
			for _, o := range m.seen {
				if o.key == w.key && w.start <= o.at && o.at <= w.end {
					m.sums[w] += o.value
				}
			}
		}
	case "sessions":
		merged, sum := window{e.key, e.at, e.at}, e.value
		for w, s := range m.sums {
			if w.key == e.key && m.open(w, now) && w.start-m.size <= e.at && e.at <= w.end+m.size {
				merged.start, merged.end, sum = min(merged.start, w.start), max(merged.end, w.end), sum+s
				delete(m.sums, w)
			}
		}
		if missed = !m.open(merged, now); !missed {
			m.sums[merged] = sum
		}
	}
	if missed {
		m.late = append(m.late, e.value)
	}
}

func (m *windowModel) results(keep func(window) bool) (all []windowSum) {
	for w, sum := range m.sums {
		if sum != 0 && keep(w) {
			all = append(all, windowSum{w, sum})
		}
	}
	return all
}

func anyWindow(window) bool { return true }

// summing is one way to sum a stream in windows, in the store "sums".
type summing struct {
	shape
	final, merges, mutable bool
}

func (s summing) topic() stream.Topic[stream.Windowed[string], int64] {
	return stream.NewTopic("sums", stream.WindowedCodec(serde.String, s.windows(s.final)), serde.Int64)
}

// declare returns the records that are late, as a function since reading them has an effect.
func (s summing) declare(in amounts, options ...store.Option) (late func() amounts) {
	if !s.mutable {
		sumWindows(s, in, plus, options).To(s.topic())
		return in.Late
	}
	// The first value becomes the accumulator and is then changed in place, so any sharing shows.
	// Some are too large for a page of slices.
	boxes := in.Map(func(_ string, v int64) ([]int64, error) {
		if s.size == manyOverlap.size && v%8 == 0 {
			return slices.Repeat([]int64{v}, 60), nil
		}
		return []int64{v}, nil
	})
	sums := sumWindows(s, boxes, func(a, b []int64) []int64 {
		if a == nil {
			return b
		}
		a[0] += b[0]
		return a
	}, options)
	sums.Stream().Map(unbox[stream.Windowed[string]]).To(s.topic())
	return func() amounts { return boxes.Late().Map(unbox[string]) }
}

func unbox[K any](_ K, box []int64) (int64, error) { return box[0], nil }

func sumWindows[V any](s summing, in stream.Stream[string, V], add func(V, V) V, options []store.Option) stream.Table[stream.Windowed[string], V] {
	grouped := in.Window(s.windows(s.final))
	if s.merges || s.kind == "sessions" {
		return grouped.Reduce("sums", add, options...)
	}
	return grouped.Aggregate("sums", func(a, v V) (V, error) { return add(a, v), nil }, nil, options...)
}

// results returns every final result, or what the updates come to.
func (s summing) results(tr *trial) (all []windowSum) {
	for _, r := range tr.d.Read(s.topic()) {
		w := window{r.Key.Key, r.Key.Start.UnixMilli(), r.Key.End.UnixMilli()}
		if !s.final {
			all = slices.DeleteFunc(all, func(old windowSum) bool { return old.window == w })
		} else if r.Tombstone || r.Time.UnixMilli() != s.last(w) {
			tr.Errorf("the final result of %v is %+v", w, r)
		}
		if !r.Tombstone {
			all = append(all, windowSum{w, r.Value})
		}
	}
	return all
}

func eachSumming(t *testing.T, seeds uint64, run func(*trial, summing)) {
	t.Helper()
	for _, s := range shapes {
		for _, final := range []bool{false, true} {
			if s == manyOverlap && !final {
				continue
			}
			trials(t, fmt.Sprint(s.kind, s.size, "by", s.advance, "final=", final), seeds, func(tr *trial) {
				graced := shape{s.kind, s.size, s.advance, []int64{0, 6}[tr.IntN(2)]}
				run(tr, summing{graced, final, tr.IntN(3) > 0, tr.heads()})
			})
		}
	}
}

func TestWindowsMatchModel(t *testing.T) {
	eachSumming(t, 12, func(tr *trial, s summing) {
		options, logged := []store.Option{}, []string{"sums"}
		if tr.IntN(3) == 0 {
			options, logged = append(options, store.Local()), nil
		}
		late, diverted := s.declare(tr.topology.From(sides[0]), options...), tr.heads()
		if diverted {
			late().To(tardy)
		}
		tr.start()

		m, now, tombstones := windowModel{shape: s.shape, sums: map[window]int64{}}, map[int32]int64{}, 0
		for events := range slices.Chunk(tr.events(80, 3, 25), 20) {
			for i, e := range events {
				p := e.partition(tr.partitions)
				if tr.IntN(20) == 0 {
					events[i].value = 0
					tombstones++
				} else {
					m.add(e, now[p])
				}
				now[p] = max(now[p], e.at)
			}
			tr.feed(events)
			expectSame(tr.T, "results so far", s.results(tr), m.results(func(w window) bool {
				return !s.final || !s.open(w, now[event{key: w.key}.partition(tr.partitions)])
			}))
		}
		tr.finish(logged...)
		expectSame(tr.T, "results", s.results(tr), m.results(anyWindow))
		expectSame(tr.T, "late records", tr.late(diverted), m.late)
		if !diverted {
			tombstones += len(m.late)
		}
		expect(tr.T, "dead letters", len(tr.d.DeadLetters()), fmt.Sprint(tombstones))
	})
}

// Each input partition is in order, but the first has most of the records, and
// so falls far behind the others.
func TestWindowsThroughRepartition(t *testing.T) {
	eachSumming(t, 6, func(tr *trial, s summing) {
		tr.partitions++
		s.declare(tr.topology.From(sides[0]).MapKey("moved", sameKey))
		tr.start()
		m := windowModel{shape: s.shape, sums: map[window]int64{}}
		for _, e := range tr.events(50, 3, s.grace) {
			m.add(e, 0)
			r := rawRecord{Key: []byte(e.key), Time: time.UnixMilli(e.at)}
			if r.Value, _ = serde.Int64.Append(nil, e.value); tr.IntN(6) == 0 {
				r.Source.Partition = 1 // and any others stay empty
			}
			tr.d.SendRaw("left", r)
		}
		tr.feed(nil)
		tr.finish("sums")
		expect(tr.T, "dead letters", tr.d.DeadLetters(), "[]")
		expectSame(tr.T, "results", s.results(tr), m.results(anyWindow))
	})
}

// The reader's time keeps up with the writer's here, so the same records are late as with no repartition.
func TestCombinedSessionsJudgeEachRecord(t *testing.T) {
	trials(t, "sessions", 6, func(tr *trial) {
		s, diverted := summing{shape: shape{"sessions", 5, 0, 2}, final: tr.heads(), mutable: tr.heads()}, tr.heads()
		tr.partitions = 1
		if late := s.declare(tr.topology.From(sides[0]).MapKey("moved", sameKey)); diverted {
			late().To(tardy)
		}
		tr.start()
		m, now := windowModel{shape: s.shape, sums: map[window]int64{}}, int64(0)
		for _, e := range tr.events(40, 2, 25) {
			m.add(e, now)
			now = max(now, e.at)
			tr.feed([]event{e})
		}
		tr.finish("sums")
		expectSame(tr.T, "results", s.results(tr), m.results(anyWindow))
		if diverted {
			expectSame(tr.T, "late records", tr.late(true), m.late)
		} else {
			expect(tr.T, "late records", len(tr.late(false)), fmt.Sprint(len(m.late)))
		}
	})
}

func TestSessionsAreCombinedInOrder(t *testing.T) {
	w, topology := stream.Sessions(5*ms).Final(), stream.NewTopology()
	out := stream.NewTopic("digits", stream.WindowedCodec(serde.String, w), serde.Int64)
	topology.From(sides[0]).MapKey("moved", sameKey).Window(w).Reduce("digits", func(a, b int64) int64 {
		for rest := b; rest > 0; rest /= 10 {
			a *= 10
		}
		return a + b
	}).To(out)
	d := streamtest.New(t, topology, strict, 1)
	for i, at := range []int64{10, 15, 13, 20, 11, 22, 40, 41} { // 11 would be late, but for its session
		d.Send(sides[0], "k", int64(i+1), time.UnixMilli(at))
	}
	noError(t, d.Advance(processor.EventTime, time.Hour))
	var results, sent []int64
	for _, r := range d.Read(out) {
		results = append(results, r.Key.Start.UnixMilli(), r.Key.End.UnixMilli(), r.Value)
	}
	for _, r := range d.Read(stream.NewTopic("test-moved-digits-repartition", serde.Bytes, serde.Bytes)) {
		if !r.NullKey {
			sent = append(sent, r.Time.UnixMilli())
		}
	}
	expect(t, "sessions", results, "[10 22 123456 40 41 78]")
	expect(t, "times in the repartition topic", sent, "[20 11 22 41]")
}

func TestWindowedKeysAreJavas(t *testing.T) {
	key := stream.Windowed[string]{Key: "abc", Start: time.UnixMilli(0x100).UTC(), End: time.UnixMilli(0x10a).UTC()}
	for want, w := range map[string]stream.Windows{
		"6162630000000000000100":                 stream.Tumbling(10 * ms),
		"616263000000000000010a0000000000000100": stream.Sessions(ms),
	} {
		codec := stream.WindowedCodec(serde.String, w)
		b, err := codec.Append(nil, key)
		noError(t, err)
		expect(t, "bytes", fmt.Sprintf("%x", b), want)
		back, err := codec.Decode(b)
		noError(t, err)
		expect(t, "decoded", back, fmt.Sprint(key))
		expect(t, "partition", stream.NewTopic("w", codec, serde.Int64).Partition(b, 1000), "107") // murmur2 of abc is 479470107
		_, err = codec.Decode(b[:7])
		expectError(t, err, "at least")
	}
	_, err := stream.WindowedCodec(serde.String, stream.Tumbling(ms)).Append(nil, key)
	expectError(t, err, "lasts 10 ms")
}

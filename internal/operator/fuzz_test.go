package operator_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/internal/opaque"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/testenv/fuzztest"
	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

type (
	text = stream.Stream[string, string]
	raw  = processor.Record[[]byte, []byte]
)

const span = 100 * time.Millisecond

var input = stream.NewTopic("in", serde.String, serde.String)

func windowed(w stream.Windows) func(text) {
	return func(s text) { s.Window(w).Reduce("w", func(a, b string) string { return a + b }) }
}

func only(s text, value string) text { return s.Filter(func(_, v string) bool { return v == value }) }

func pair(_, _ *string) (string, error) { return "", nil }

// alarm sets a timer for each record.
type alarm struct{}

func (alarm) Process(c *processor.Context[string, string], r processor.Record[string, string]) error {
	c.SetTimer(r.Key, r.Value, processor.EventTime, r.Time.Add(span))
	return nil
}

func (alarm) OnTimer(*processor.Context[string, string], processor.Timer[string]) error { return nil }

func FuzzWindows(f *testing.F)   { fuzzTopics(f, windowed(stream.Hopping(span, span/2))) }
func FuzzFewSlices(f *testing.F) { fuzzTopics(f, windowed(stream.Hopping(span, span/2).Final())) }
func FuzzSlices(f *testing.F)    { fuzzTopics(f, windowed(stream.Hopping(span, span/10).Final())) }
func FuzzSliding(f *testing.F)   { fuzzTopics(f, windowed(stream.Sliding(span))) }
func FuzzSessions(f *testing.F)  { fuzzTopics(f, windowed(stream.Sessions(span))) }

func FuzzTimers(f *testing.F) {
	fuzzTopics(f, func(s text) { s.Process("p", func() alarm { return alarm{} }) })
}

func FuzzJoinBuffer(f *testing.F) {
	// The line shares the agenda's store, and is empty halfway. These are a waiting record, and its cursor.
	const waiting = "\x00\x00\xf8\x0f\xf8\x0f\x02\x04in\x02k\x03\x02l\x03\x00\x01"
	for topic := range uint8(2) {
		for _, value := range append(variants([]byte(waiting)), []byte(waiting)) {
			f.Add(topic, []byte("\x03\x00\x00\x00\x00\x00\x00\x03\xfc\x00\x00\x00\x00\x00\x00\x00\x00"), value, []byte{})
		}
		f.Add(topic, []byte{6}, []byte{2, 2, 2}, []byte{})
	}
	fuzzTopics(f, func(s text) { only(s, "l").OuterJoin(only(s, "r"), "j", stream.Within(span), pair) })
}

func FuzzHistoryAndThrottle(f *testing.F) {
	fuzzTopics(f, func(s text) {
		rows := s.Table("rows", store.History(span))
		rows.Throttle("held", span)
		s.Lookup(rows, "lookup", func(string, *string) (string, error) { return "", nil })
	})
}

// The repartition topic holds partial aggregates and time reports.
func FuzzRepartition(f *testing.F) {
	fuzzTopics(f, func(s text) { windowed(stream.Hopping(span, span/2))(s.MapKey("m", strings.ToLower)) })
}

func FuzzStretches(f *testing.F) {
	fuzzTopics(f, func(s text) { windowed(stream.Sessions(span))(s.MapKey("m", strings.ToLower)) })
}

func FuzzRegroup(f *testing.F) {
	both := func(a, b string) (string, error) { return a + b, nil }
	fuzzTopics(f, func(s text) { s.Table("rows").Regroup("g", func(_, v string) string { return v }, both, both) },
		"test-g-left-out-changelog")
}

func FuzzForeignJoin(f *testing.F) {
	fuzzTopics(f, func(s text) {
		only(s, "l").Table("left").JoinForeign(only(s, "r").Table("right"), "j", func(k, _ string) (string, bool) { return k, true },
			func(string, *string) (string, error) { return "", nil })
	}, "test-j-subscribers-agenda-changelog", "test-j-replicas-agenda-changelog")
}

// fuzzTopics runs a topology halfway, puts a record into one of its internal topics,
// and has it restore and run on. The seeds are the topics' own records, damaged.
// Those that are empty halfway must be named.
func fuzzTopics(f *testing.F, build func(text), empty ...string) {
	send := func(d *streamtest.Driver, key, value string, at int64) {
		d.Send(input, key, value, time.UnixMilli(at))
	}
	halfway := func(tb testing.TB) (d *streamtest.Driver, topics []string) {
		topology := stream.NewTopology()
		build(topology.From(input))
		d = streamtest.New(tb, topology, stream.Config{}, 1)
		send(d, "k", "l", 1010)
		send(d, "k", "r", 1020)
		if err := d.Drain(); err != nil {
			tb.Fatal(err)
		}
		stages, _ := opaque.Place(topology).Stages()
		for _, t := range (plan.Plan{Stages: stages}).Topics() {
			if t.Kind != plan.External {
				topics = append(topics, t.In("test"))
			}
		}
		return d, topics
	}

	d, topics := halfway(f)
	for i, topic := range topics {
		records := d.Read(stream.NewTopic(topic, serde.Bytes, serde.Bytes))
		if slices.Contains(empty, topic) {
			f.Add(uint8(i), []byte{0}, []byte{0}, []byte{})
			continue
		} else if len(records) == 0 {
			f.Errorf("%s has no record to damage", topic)
			continue
		}
		for _, r := range slices.Compact([]*raw{&records[0], &records[len(records)-1]}) {
			parts := [3][]byte{r.Key, r.Value, wire.EncodeHeaders(r.Headers)}
			for part, valid := range parts {
				for _, damaged := range variants(valid) {
					seed := parts
					seed[part] = damaged
					f.Add(uint8(i), seed[0], seed[1], seed[2])
				}
			}
		}
	}
	f.Fuzz(func(t *testing.T, topic uint8, key, value, headers []byte) {
		d, _ := halfway(t)
		r := raw{Key: wire.NotNull(key), Value: wire.NotNull(value), Time: time.UnixMilli(1020), Headers: wire.DecodeHeaders[processor.Header](headers)}
		if len(r.Headers) > 0 { // as a time report is
			r.Key, r.Value, r.NullKey, r.Tombstone = nil, nil, true, true
		}
		d.SendRaw(topics[int(topic)%len(topics)], r)
		fuzztest.Frugal(t, len(key)+len(value)+len(headers), func() {
			for range 2 { // one for each stage
				d.Crash(streamtest.LoseState)
			}
			send(d, "other", "l", 1020)
			err := d.Drain()
			if err == nil {
				send(d, "k", "r", 1015)
				send(d, "k", "l", 1060)
				send(d, "k", "r", 9000)
				err = d.Drain()
			}
			if err != nil && strings.Contains(err.Error(), "panic") {
				t.Fatal(err)
			}
		})
	})
}

// variants returns a few kinds of damage, since each seed runs a topology.
func variants(valid []byte) [][]byte {
	n := len(valid)
	if n == 0 {
		return nil
	}
	const huge = "\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01"
	all := [][]byte{{}, valid[:1], valid[:n-1], append(valid[:n:n], 0), slices.Concat([]byte(huge), valid[1:]), slices.Concat(valid[:1], make([]byte, n-1))}
	for _, at := range []int{n / 2, max(n-8, 0), n - 1} {
		flipped := slices.Clone(valid)
		flipped[at] ^= 0x41
		all = append(all, flipped)
	}
	return all
}

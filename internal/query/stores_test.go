package query_test

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

type (
	text  = stream.Stream[string, string]
	texts = store.Def[string, string]
	scope = processor.Context[string, string]
	row   = processor.Record[string, string]
)

func topic(name string) stream.Topic[string, string] {
	return stream.NewTopic(name, serde.String, serde.String)
}

var in, out = topic("in"), topic("out")

func ms(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

func concat(a, b string) string { return a + b }

func process(s text, f func(*scope, row) error, stores ...store.Ref) text {
	return s.Process("process", func() processor.Func[string, string, string] { return f }, stores...)
}

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("the error is %v, want one with %q", err, phrase)
	}
}

// absent stands for a key that has no row.
const absent = "none"

func orAbsent(v string, found bool, err error) (string, error) {
	if !found {
		v = absent
	}
	return v, err
}

func get(app *stream.App, d texts, k string, options ...stream.QueryOption) (string, error) {
	return orAbsent(app.Get(context.Background(), d, k, options...))
}

func wantValue(t *testing.T, app *stream.App, d texts, k, want string, options ...stream.QueryOption) {
	t.Helper()
	if got, err := get(app, d, k, options...); got != want || err != nil {
		t.Fatalf("%s of %q is %q, %v; want %q", d.Name(), k, got, err, want)
	}
}

func scan(app *stream.App, d texts, from, to *string, options ...stream.QueryOption) (rows []string, err error) {
	for r, err := range app.Scan(context.Background(), d, from, to, options...) {
		if err != nil {
			return rows, err
		}
		rows = append(rows, r.Key+"="+r.Value)
	}
	return rows, nil
}

func wantRows(t *testing.T, app *stream.App, d texts, from, to *string, model map[string]string) {
	t.Helper()
	var want []string
	for _, k := range slices.Sorted(maps.Keys(model)) {
		if (from == nil || k >= *from) && (to == nil || k < *to) {
			want = append(want, k+"="+model[k])
		}
	}
	if got, err := scan(app, d, from, to); !slices.Equal(got, want) || err != nil {
		t.Fatalf("a scan of %s gives %q, %v; want %q", d.Name(), got, err, want)
	}
}

// shake gives the next drain small epochs or caches, and some crashes.
func shake(d *streamtest.Driver, random *rand.Rand) {
	d.Limit([]int{1, 100, 1 << 20}[random.IntN(3)], []int{0, 1 << 20}[random.IntN(2)])
	for range random.IntN(4) {
		d.Crash(streamtest.CrashPoint(random.IntN(5)))
	}
}

func TestGetAndScanMatchAModel(t *testing.T) {
	t.Parallel()
	const ttl = 40
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 0))
		options := [][]store.Option{nil, {store.Local()}, {store.TTL(ms(ttl))}}[seed%3]
		topology := stream.NewTopology()
		rows := topology.From(in).Table("rows", options...).Store()
		d := streamtest.New(t, topology, stream.Config{}, 3)
		model, times, now := map[string]string{}, map[string]int64{}, int64(0)
		key := func() *string { return new(fmt.Sprint("k", random.IntN(60))) }
		for range 10 {
			shake(d, random)
			for range random.IntN(30) {
				k := *key()
				if now++; random.IntN(5) == 0 {
					d.Delete(in, k, time.UnixMilli(now))
					delete(model, k)
				} else {
					model[k], times[k] = fmt.Sprint(now), now
					d.Send(in, k, model[k], time.UnixMilli(now))
				}
			}
			must(t, d.Advance(processor.EventTime, 0))
			maps.DeleteFunc(model, func(k, _ string) bool { return seed%3 == 2 && times[k]+ttl <= now })
			for k := range times {
				want, found := model[k]
				want, _ = orAbsent(want, found, nil)
				wantValue(t, d.App(), rows, k, want)
			}
			wantRows(t, d.App(), rows, nil, nil, model)
			wantRows(t, d.App(), rows, key(), key(), model)
			wantRows(t, d.App(), rows, nil, new(""), model)
		}
	}
}

func TestGetAtMatchesAModel(t *testing.T) {
	t.Parallel()
	const history = 30
	for seed := range uint64(3) {
		random := rand.New(rand.NewPCG(seed, 1))
		topology := stream.NewTopology()
		rows := topology.From(in).Table("rows", store.History(ms(history))).Store()
		d := streamtest.New(t, topology, stream.Config{}, 2)
		model := versions{history: history}
		for range 10 {
			shake(d, random)
			model.feed(d, in, random, 12)
			must(t, d.Advance(processor.EventTime, 0))
			model.check(t, d.App(), rows)
		}
		if model.lost == 0 {
			t.Error("no query went beyond the history")
		}
	}
}

// versions is the model of a table with a history.
type versions struct {
	history, clock, now int64
	rows                map[string]map[int64]string
	lost                int
}

func (m *versions) feed(d *streamtest.Driver, to stream.Topic[string, string], random *rand.Rand, n int) {
	for range n {
		m.clock += random.Int64N(3)
		k, at, v := fmt.Sprint("k", random.IntN(8)), 100+m.clock-random.Int64N(10), absent
		if m.now = max(m.now, at); random.IntN(4) == 0 {
			d.Delete(to, k, time.UnixMilli(at))
		} else {
			v = fmt.Sprint("v", random.IntN(1000))
			d.Send(to, k, v, time.UnixMilli(at))
		}
		if m.rows == nil {
			m.rows = map[string]map[int64]string{}
		}
		if m.rows[k] == nil {
			m.rows[k] = map[int64]string{-1: absent}
		}
		m.rows[k][at] = v
	}
}

func (m *versions) at(k string, at int64) string {
	for ; at >= 0; at-- {
		if v, ok := m.rows[k][at]; ok {
			return v
		}
	}
	return absent
}

// check allows a query to be refused beyond the history, and never to be wrong.
func (m *versions) check(t *testing.T, app *stream.App, d texts) {
	t.Helper()
	for k := range m.rows {
		wantValue(t, app, d, k, m.at(k, m.now))
		for at := m.now - m.history - 10; at <= m.now; at++ {
			got, err := orAbsent(app.GetAt(t.Context(), d, k, time.UnixMilli(at)))
			if errors.Is(err, stream.ErrLate) && at < m.now-m.history {
				m.lost++
			} else if want := m.at(k, at); got != want || err != nil {
				t.Fatalf("%q at %d of %d is %q, %v; want %q", k, at, m.now, got, err, want)
			}
		}
	}
}

func TestAReplayIsNotServed(t *testing.T) {
	t.Parallel()
	var (
		d        *streamtest.Driver
		answers  []string
		totals   = store.New("totals", serde.String, serde.String, store.Local())
		topology = stream.NewTopology()
	)
	process(topology.From(in), func(c *scope, r row) error {
		total, _ := totals.Get(c, r.Key)
		totals.Put(c, r.Key, total+r.Value)
		got, err := get(d.App(), totals, r.Key)
		if _, moving := errors.AsType[*stream.NotHereError](err); moving {
			got = "restoring"
		}
		answers = append(answers, got)
		return nil
	}, totals)
	d = streamtest.New(t, topology, stream.Config{}, 1)
	d.Limit(1, 1<<20)
	for _, crash := range []streamtest.CrashPoint{0, streamtest.BeforeCommit, streamtest.LoseState, 0} {
		d.Crash(crash)
	}
	for _, v := range []string{"a", "b", "c"} {
		d.Send(in, "k", v, d.Now())
	}
	must(t, d.Drain())
	if want := []string{absent, "a", "a", "restoring", "restoring", "ab"}; !slices.Equal(answers, want) {
		t.Errorf("queries gave %q, want %q", answers, want)
	}
}

// shouting stores keys under other bytes than the topic has.
type shouting struct{}

func (shouting) Append(dst []byte, v string) ([]byte, error) {
	return append(append(dst, '!'), v...), nil
}
func (shouting) Decode(src []byte) (string, error) { return string(src[1:]), nil }

func TestKeysAreFoundWhereTheyArePlaced(t *testing.T) {
	t.Parallel()
	crc := in.WithPartitioner(func(key []byte, n int32) int32 { return int32(crc32.ChecksumIEEE(key) % uint32(n)) })
	same := func(k, _ string) string { return k }
	for name, c := range map[string]struct {
		declared stream.Topic[string, string]
		steps    func(text) text
		refusal  string
	}{
		"a declared partitioner":    {crc, func(s text) text { return s }, ""},
		"another codec":             {crc, func(s text) text { return s.WithCodecs(shouting{}, nil) }, ""},
		"a repartition":             {crc, func(s text) text { return s.WithCodecs(shouting{}, nil).Repartition("wider", 5) }, ""},
		"combining":                 {in, func(s text) text { return s.GroupBy("by", same) }, ""},
		"an undeclared partitioner": {in, func(s text) text { return s }, "WithPartitioner"},
	} {
		t.Run(name, func(t *testing.T) {
			topology := stream.NewTopology()
			s := c.steps(topology.From(c.declared))
			totals := s.Reduce("totals", concat).Store()
			windows := s.Window(stream.Tumbling(time.Hour)).Reduce("windows", concat).Store()
			d := streamtest.New(t, topology, stream.Config{}, 3)
			for i := range 40 {
				d.Send(crc, fmt.Sprint(i), "v", d.Now())
			}
			must(t, d.Drain())
			refused := 0
			for i := range 40 {
				k := fmt.Sprint(i)
				got, err1 := get(d.App(), totals, k)
				open, err2 := d.App().GetWindows(t.Context(), windows, k, time.Time{}, time.Time{})
				if c.refusal != "" && err1 != nil {
					wantError(t, err1, c.refusal)
					wantError(t, err2, c.refusal)
					refused++
				} else if must(t, err1, err2); got != "v" || len(open) != 1 {
					t.Fatalf("%s has %q, and windows %v", k, got, open)
				}
			}
			if wantValue(t, d.App(), totals, "other", absent, stream.InPartition(0)); (refused > 0) != (c.refusal != "") {
				t.Errorf("%d queries were refused", refused)
			}
		})
	}
}

func TestJoinedAndRegroupedTablesAreFound(t *testing.T) {
	t.Parallel()
	topology := stream.NewTopology()
	left := topology.From(in).Table("left")
	joined := left.JoinForeign(topology.From(names).Table("right"), "joined", func(_, v string) (string, bool) { return v, true }, orNone).Store()
	add := func(a, v string) (string, error) { return a + v, nil }
	grouped := left.Regroup("grouped", func(k, _ string) string { return "group " + k }, add, add).Store()
	d := streamtest.New(t, topology, stream.Config{}, 3)
	d.Send(names, "id", "Ada", d.Now())
	for _, k := range keys {
		d.Send(in, k, "id", d.Now())
	}
	must(t, d.Drain())
	for _, k := range keys {
		wantValue(t, d.App(), joined, k, "Ada")
		wantValue(t, d.App(), grouped, "group "+k, "id")
	}
}

func TestMistakenQueriesAreExplained(t *testing.T) {
	t.Parallel()
	topology := stream.NewTopology()
	s := topology.From(in)
	byLength := store.New("by-length", serde.Int64, serde.String)
	process(s, func(c *scope, r row) error {
		byLength.Put(c, int64(len(r.Key)), r.Value)
		return nil
	}, byLength)
	table := s.Table("rows")
	filtered := table.Filter(func(_, _ string) bool { return true })
	d := streamtest.New(t, topology, stream.Config{}, 2)
	d.Send(in, "key", "v", d.Now())
	must(t, d.Drain())
	app, ctx := d.App(), t.Context()

	_, _, err := app.Get(ctx, byLength, 3)
	wantError(t, err, "InPartition")
	at, err := app.Locate(ctx, table.Store(), "key")
	must(t, err)
	if v, _, err := app.Get(ctx, byLength, 3, stream.InPartition(at.Partition)); v != "v" || err != nil || !at.Here {
		t.Errorf("at %+v the store has %q, %v", at, v, err)
	}
	wantValue(t, app, store.New("rows", serde.String, serde.String), "key", "v")
	for phrase, def := range map[string]texts{
		`no store "typo"`:           store.New("typo", serde.String, serde.String),
		"does not have keys string": store.New("by-length", serde.String, serde.String),
		"no rows of its own":        filtered.Store(),
	} {
		_, err = get(app, def, "key")
		wantError(t, err, phrase)
	}
	_, err = scan(app, table.Store(), nil, nil, stream.InPartition(-1))
	wantError(t, err, "no partition -1")
	_, _, err = app.GetAt(ctx, table.Store(), "key", d.Now())
	wantError(t, err, "store.History")
	ended, cancel := context.WithCancel(ctx)
	cancel()
	if _, _, err = app.Get(ended, table.Store(), "key"); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled query returned %v", err)
	}
}

//go:build wide

package wide

import (
	"context"
	"hash/crc32"
	"time"

	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

// A job is a topology, and a model of its results.
type job struct {
	steps func(site)
	due   func(*input) tally
	// table says that only each key's latest result counts.
	table bool
}

var jobs = map[string]job{
	"copy":        {steps: piped(func(in text) text { return in }), due: eachRecord},
	"stateless":   {steps: piped(stateless), due: eachRecord},
	"repartition": {steps: piped(func(in text) text { return in.Repartition("shuffle", 0) }), due: eachRecord},
	"async":       {steps: piped(async), due: eachRecord},
	"distinct":    {steps: piped(func(in text) text { return in.Distinct("seen", time.Minute) }), due: distinctRecords},

	"count":        {steps: count(serde.String), due: counts, table: true},
	"count-struct": {steps: count(accounts), due: counts, table: true},
	"count-each":   {steps: count(serde.String, store.EveryUpdate()), due: counts, table: true},
	"group-count":  {steps: groupCount, due: counts, table: true},
	"reduce":       {steps: piped(reduce), due: latest, table: true},
	"aggregate":    {steps: piped(keepRecent), due: latest, table: true},

	"table":      {steps: piped(func(in text) text { return in.Table("rows").Stream() }), due: latest, table: true},
	"table-view": {steps: piped(view), due: latest, table: true},
	"throttle":   {steps: piped(func(in text) text { return in.Table("rows").Throttle("slow", time.Minute).Stream() }), due: latest, table: true},
	"regroup":    {steps: piped(regroup), due: regrouped, table: true},
	"lookup":     {steps: piped(lookup()), due: lookups},
	"history":    {steps: piped(lookup(store.History(time.Minute))), due: lookups},
	"global":     {steps: global, due: globalLookups},
	"tables":     {steps: piped(joinTables), due: joinedTables, table: true},
	"foreign":    {steps: piped(joinForeign), due: joinedForeign, table: true},

	"join":       {steps: piped(join), due: pairs(false, false)},
	"left-join":  {steps: piped(leftJoin), due: pairs(true, false)},
	"outer-join": {steps: piped(outerJoin), due: pairs(true, true)},

	"tumbling":      {steps: countIn(stream.Tumbling(4 * time.Minute)), due: hops(4, 4), table: true},
	"hopping":       {steps: countIn(stream.Hopping(4*time.Minute, time.Minute)), due: hops(4, 1), table: true},
	"hopping-final": {steps: countIn(stream.Hopping(4*time.Minute, time.Minute).Final()), due: hops(4, 1)},
	"sliding":       {steps: countIn(stream.Sliding(time.Minute)), due: slides, table: true},
	"sessions":      {steps: countIn(stream.Sessions(4 * time.Minute)), due: sessions(4), table: true},
	"long-sessions": {steps: countIn(stream.Sessions(time.Hour).Final()), due: sessions(60)},

	"process":        {steps: piped(emit), due: eachRecord},
	"get-put":        {steps: getPut(serde.String), due: previous},
	"get-put-struct": {steps: getPut(accounts), due: previous},
	"get-put-ttl":    {steps: getPut(serde.String, store.TTL(time.Hour)), due: previous},
	"get-put-local":  {steps: getPut(serde.String, store.Local()), due: previous},
	"delete":         {steps: piped(toggle), due: everyOther},
	"range":          {steps: piped(scanAhead), due: eachRecord},
	"timers":         {steps: piped(remind), due: reminders},
}

type (
	text       = stream.Stream[string, string]
	textRecord = processor.Record[string, string]
	textScope  = *processor.Context[string, string]
)

func source[K any](s site, keys serde.Codec[K]) stream.Stream[K, string] {
	return s.Topology.From(stream.NewTopic(s.input, keys, serde.String)).Filter(func(_ K, v string) bool { return v != "" })
}

func piped(steps func(text) text) func(site) {
	return func(s site) { steps(source(s, serde.String)).To(stream.NewTopic(s.output, serde.String, serde.String)) }
}

// halves splits the records into those with even numbers and the rest.
func halves(in text) (left, right text) {
	return in.Split(func(_, v string) bool { return number(v)%2 == 0 })
}

func head(_, v string) (string, error) { return v[:8], nil }

// sum joins two values, of which one may be missing.
func sum(l, r *string) (string, error) {
	var n int64
	for _, v := range [...]*string{l, r} {
		if v != nil {
			n += number(*v)
		}
	}
	return numbered(n), nil
}

func sumLeft(l string, r *string) (string, error) { return sum(&l, r) }

func stateless(in text) text {
	l, r := halves(in.DropTombstones().Peek(func(textRecord) {}))
	return l.Map(head).Merge(r.FlatMap(func(_, v string, emit func(string)) error {
		emit(v[:8])
		return nil
	}))
}

func async(in text) text {
	return in.Async("call", 100, func(_ context.Context, k, v string) (string, error) { return head(k, v) })
}

func count[K any](keys serde.Codec[K], options ...store.Option) func(site) {
	return func(s site) {
		source(s, keys).Count("counts", options...).To(stream.NewTopic(s.output, keys, serde.Int64))
	}
}

func groupCount(s site) {
	source(s, serde.String).GroupBy("by", func(k, _ string) string { return k[1:] }).Count("counts").To(stream.NewTopic(s.output, serde.String, serde.Int64))
}

func reduce(in text) text {
	return in.Reduce("last", func(a, b string) string { return max(a, b) }).Stream()
}

// keepRecent has an accumulator that is changed in place, with the default codec.
func keepRecent(in text) text {
	type recent struct{ Numbers []int64 }
	all := in.Aggregate("recent", func(r recent, v string) (recent, error) {
		r.Numbers = append(r.Numbers[max(len(r.Numbers)-7, 0):], number(v))
		return r, nil
	}, nil)
	return all.Stream().Map(func(_ string, r recent) (string, error) { return numbered(r.Numbers[len(r.Numbers)-1]), nil })
}

func view(in text) text {
	return in.Table("rows").Filter(func(_, v string) bool { return v != "" }).Map(head).Stream()
}

// groupOf puts a key in one of a hundred groups.
func groupOf(key string) int { return int(crc32.ChecksumIEEE([]byte(key)) % 100) }

func regroup(in text) text {
	change := func(sign int64) func(int64, string) (int64, error) {
		return func(total int64, v string) (int64, error) { return total + sign*number(v), nil }
	}
	totals := in.Table("rows").Regroup("totals", func(k, _ string) string { return numbered(int64(groupOf(k))) }, change(1), change(-1))
	return totals.Stream().Map(func(_ string, total int64) (string, error) { return numbered(total), nil })
}

func lookup(options ...store.Option) func(text) text {
	return func(in text) text {
		l, r := halves(in)
		return l.Lookup(r.Table("rows", options...), "lookup", sumLeft)
	}
}

func global(s site) {
	rows := s.Global(stream.NewTopic(s.input, serde.String, serde.String), "rows")
	piped(func(in text) text {
		return in.LookupGlobal(rows, "lookup", func(k, _ string) (string, bool) { return k, true }, sumLeft)
	})(s)
}

func joinTables(in text) text {
	l, r := halves(in)
	return l.Table("left").Join(r.Table("right"), "joined", sum).Stream()
}

// referred is the key that a left row refers to, which changes with each update.
func referred(record int64) int { return int(record / 2 % 10_000) }

func joinForeign(in text) text {
	l, r := halves(in)
	by := func(_, v string) (string, bool) { return string(textKey(nil, referred(number(v)))), true }
	return l.Table("left").JoinForeign(r.Table("right"), "joined", by, sumLeft).Stream()
}

func join(in text) text {
	l, r := halves(in)
	return l.Join(r, "pairs", stream.Within(time.Minute), func(l, r string) (string, error) { return sum(&l, &r) })
}

func leftJoin(in text) text {
	l, r := halves(in)
	return l.LeftJoin(r, "pairs", stream.Within(time.Minute), sumLeft)
}

func outerJoin(in text) text {
	l, r := halves(in)
	return l.OuterJoin(r, "pairs", stream.Within(time.Minute), sum)
}

func countIn(w stream.Windows) func(site) {
	return func(s site) {
		source(s, serde.String).Window(w).Count("counts").To(stream.NewTopic(s.output, stream.WindowedCodec(serde.String, w), serde.Int64))
	}
}

func process[K any](in stream.Stream[K, string], f processor.Func[K, string, string], stores ...store.Ref) stream.Stream[K, string] {
	return in.Process("step", func() processor.Func[K, string, string] { return f }, stores...)
}

func emit(in text) text {
	return process(in, func(c textScope, r textRecord) error {
		c.Emit(r.Value[:8])
		return nil
	})
}

// getPut stores each value, and answers with the start of the one before.
func getPut[K any](keys serde.Codec[K], options ...store.Option) func(site) {
	return func(s site) {
		rows := store.New("rows", keys, serde.String, options...)
		process(source(s, keys), func(c *processor.Context[K, string], r processor.Record[K, string]) error {
			last, ok := rows.Get(c, r.Key)
			if rows.Put(c, r.Key, r.Value); !ok {
				last = r.Value
			}
			c.Emit(last[:8])
			return nil
		}, rows).To(stream.NewTopic(s.output, keys, serde.String))
	}
}

// toggle stores a key's value, and deletes it with the next.
func toggle(in text) text {
	rows := store.New("rows", serde.String, serde.String)
	return process(in, func(c textScope, r textRecord) error {
		if last, ok := rows.Get(c, r.Key); ok {
			rows.Delete(c, r.Key)
			c.Emit(last[:8])
		} else {
			rows.Put(c, r.Key, r.Value)
			c.Emit(numbered(0))
		}
		return nil
	}, rows)
}

// scanAhead stores each value, and reads it and the three rows after it.
func scanAhead(in text) text {
	rows := store.New("rows", serde.String, serde.String)
	return process(in, func(c textScope, r textRecord) error {
		rows.Put(c, r.Key, r.Value)
		n := 0
		for _, v := range rows.Range(c, &r.Key, nil) {
			if n++; n == 1 {
				c.Emit(v[:8])
			} else if n == 4 {
				break
			}
		}
		return nil
	}, rows)
}

// A reminder puts a key's timer off with each record, until an hour has passed without one.
type reminder struct{}

func (reminder) Process(c textScope, r textRecord) error {
	c.SetTimer(r.Key, "idle", processor.EventTime, r.Time.Add(time.Hour))
	return nil
}

func (reminder) OnTimer(c textScope, t processor.Timer[string]) error {
	c.Emit(numbered(t.At.UnixMilli()))
	return nil
}

func remind(in text) text {
	return in.Process("step", func() reminder { return reminder{} })
}

package differential_test

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

// runPenstock returns what each record causes. It drains after each, as
// TopologyTestDriver does, so that two inputs are not merged by time.
func runPenstock(t *testing.T, o operator, input []record) (steps []step) {
	t.Helper()
	topology := stream.NewTopology()
	declare(topology, o)
	d := streamtest.New(t, topology, stream.Config{Logger: slog.New(slog.DiscardHandler)}, 1)
	d.Limit(1, 1<<20)
	outputs := []string{"out"}
	if o.is("split", "route") {
		outputs = append(outputs, "rest")
	}
	read, dead := map[string]int{}, 0
	for i, r := range input {
		d.SendRaw(r.topic, processor.Record[[]byte, []byte]{Key: toBytes(r.key), Value: toBytes(r.value), Time: time.UnixMilli(r.time)})
		if err := d.Drain(); err != nil {
			t.Fatalf("%v, after %v: %v", o, input[:i+1], err)
		}
		var s step
		for _, name := range outputs {
			for _, r := range d.Read(stream.NewTopic(name, serde.Bytes, serde.Bytes))[read[name]:] {
				s.results = append(s.results, record{name, toText(r.Key, r.NullKey), toText(r.Value, r.Tombstone), r.Time.UnixMilli()})
				read[name]++
			}
		}
		n := len(d.DeadLetters())
		s.refused, dead = n > dead, n
		steps = append(steps, s)
	}
	return steps
}

func toBytes(text string) []byte {
	if text == null {
		return nil
	}
	return []byte(text)
}

func toText(b []byte, isNull bool) string {
	if isNull {
		return null
	}
	return string(b)
}

func topic(name string) stream.Topic[string, string] {
	return stream.NewTopic(name, serde.String, serde.String)
}

func ms(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

func wanted(_, v string) bool { return !strings.HasPrefix(v, "b") }

// absent is what a pair has in place of a missing half.
const absent = "_"

func pair(l, r *string) (string, error) {
	return *cmp.Or(l, new(absent)) + "+" + *cmp.Or(r, new(absent)), nil
}

func leftPair(l string, r *string) (string, error) { return pair(&l, r) }

// concat is associative and not commutative, so a result shows the order of its parts.
func concat(a, b string) string { return strings.TrimPrefix(a+"."+b, ".") }

// declare is the twin of the method of that name in Oracle.java.
func declare(t *stream.Topology, o operator) {
	left, out := t.From(topic("left")), topic("out")
	if o.global() {
		declareGlobal(t, o, left)
		return
	}
	var right stream.Stream[string, string]
	if o.twoInputs() {
		right = t.From(topic("right"))
	}
	if o.filtered {
		left = left.Filter(wanted)
	}
	if o.regrouped {
		left = left.GroupBy("regroup", func(_, v string) string { return v[:1] })
	}
	if declareTables(o, left, right) {
		return
	}
	span := stream.Within(ms(o.size)).Before(ms(o.before)).Grace(ms(o.grace))
	switch o.kind {
	case "filter":
		left.Filter(wanted).To(out)
	case "map":
		left.Map(func(k, v string) (string, error) { return leftPair(cmp.Or(k, absent), &v) }).To(out)
	case "flatMap":
		left.FlatMap(func(k, v string, emit func(string)) error {
			if wanted(k, v) {
				emit(v)
				emit(v + "'")
			}
			return nil
		}).To(out)
	case "split":
		yes, no := left.Split(wanted)
		yes.To(out)
		no.To(topic("rest"))
	case "merge":
		left.Merge(right).To(out)
	case "table":
		left.Table("store").To(out)
	case "lookup", "leftLookup":
		left.Lookup(right.Table("store"), "lookup", func(v string, row *string) (string, error) {
			if row == nil && o.is("lookup") {
				return "", stream.Skip
			}
			return leftPair(v, row)
		}).To(out)
	case "join":
		left.Join(right, "store", span, func(l, r string) (string, error) { return pair(&l, &r) }).To(out)
	case "leftJoin":
		left.LeftJoin(right, "store", span, leftPair).To(out)
	case "outerJoin":
		left.OuterJoin(right, "store", span, pair).To(out)
	case "total":
		fold(o, left.Count, left.Reduce, left.Aggregate, serde.String)
	default:
		w := map[string]stream.Windows{
			"hopping":  stream.Hopping(ms(o.size), ms(o.advance)),
			"sliding":  stream.Sliding(ms(o.size)),
			"sessions": stream.Sessions(ms(o.size)),
		}[o.kind]
		if o.size == o.advance {
			w = stream.Tumbling(ms(o.size))
		}
		if w = w.Grace(ms(o.grace)); o.final {
			w = w.Final()
		}
		g := left.Window(w)
		fold(o, g.Count, g.Reduce, g.Aggregate, stream.WindowedCodec(serde.String, w))
	}
}

func fold[K any](o operator,
	count func(string, ...store.Option) stream.Table[K, int64],
	reduce func(string, func(a, b string) string, ...store.Option) stream.Table[K, string],
	aggregate func(string, func(a, v string) (string, error), func(a, b string) string, ...store.Option) stream.Table[K, string],
	keys serde.Codec[K],
) {
	out := stream.NewTopic("out", keys, serde.String)
	switch o.fold {
	case "count":
		count("store").Stream().Map(func(_ K, n int64) (string, error) { return fmt.Sprint(n), nil }).To(out)
	case "reduce":
		reduce("store", concat).To(out)
	default:
		// Count and Reduce have a merge, so this takes the paths without one.
		var merge func(a, b string) string
		if o.is("sessions") {
			merge = concat
		}
		aggregate("store", func(a, v string) (string, error) { return concat(a, v), nil }, merge).To(out)
	}
}

package stream_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

type (
	text       = stream.Stream[string, string]
	textRecord = processor.Record[string, string]
	textScope  = processor.Context[string, string]
	rawRecord  = processor.Record[[]byte, []byte]
)

var (
	input   = stream.NewTopic("in", serde.String, serde.String)
	second  = stream.NewTopic("second", serde.String, serde.String)
	output  = stream.NewTopic("out", serde.String, serde.String)
	numbers = stream.NewTopic("numbers", serde.String, serde.Int64)

	strict  = stream.Config{}
	lenient = stream.Config{DeadLetters: stream.DeadLetters{Accept: stream.AcceptAll}}

	errBad = errors.New("bad value")
)

// null stands for a null key or value in records written as "key=value".
const null = "∅"

// drive returns a driver for the topology that build makes from the input topic.
func drive(t *testing.T, c stream.Config, partitions int32, build func(text)) *streamtest.Driver {
	t.Helper()
	topology := stream.NewTopology()
	build(topology.From(input))
	return streamtest.New(t, topology, c, partitions)
}

// send adds records, separated by spaces, to the input topic.
func send(d *streamtest.Driver, records string) {
	for r := range strings.FieldsSeq(records) {
		switch k, v, _ := strings.Cut(r, "="); {
		case k == null:
			d.SendRaw(input.Name(), rawRecord{Value: []byte(v), Tombstone: v == null, Time: noon})
		case v == null:
			d.Delete(input, k, noon)
		default:
			d.Send(input, k, v, noon)
		}
	}
}

// feed sends records and processes them.
func feed(t *testing.T, d *streamtest.Driver, records string) {
	t.Helper()
	send(d, records)
	if err := d.Drain(); err != nil {
		t.Fatalf("Drain: %.500v", err)
	}
}

func orNull[T any](v T, isNull bool) string {
	if isNull {
		return null
	}
	return fmt.Sprint(v)
}

// show writes records as send reads them.
func show[K, V any](records []processor.Record[K, V]) string {
	var all []string
	for _, r := range records {
		all = append(all, orNull(r.Key, r.NullKey)+"="+orNull(r.Value, r.Tombstone))
	}
	return strings.Join(all, " ")
}

func written[K, V any](d *streamtest.Driver, topic stream.Topic[K, V]) string {
	return show(d.Read(topic))
}

func dead(d *streamtest.Driver) string {
	var records []textRecord
	for _, l := range d.DeadLetters() {
		records = append(records, textRecord{Key: string(l.Key), Value: string(l.Value), NullKey: l.Key == nil, Tombstone: l.Value == nil})
	}
	return show(records)
}

// latest returns the last value of each key.
func latest[V any](records []processor.Record[string, V]) map[string]V {
	values := map[string]V{}
	for _, r := range records {
		values[r.Key] = r.Value
	}
	return values
}

// expect compares values as they print.
func expect[T any](t *testing.T, what string, got T, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Errorf("%s:\n got %.500s\nwant %.500s", what, text, want)
	}
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error lacks %q: %.2000v", part, err)
		}
	}
}

func byValue(_, v string) string { return v }

func concat(a, b string) string { return a + b }

func commaSeparated(_, v string, emit func(string)) error {
	for part := range strings.SplitSeq(v, ",") {
		emit(part)
	}
	return nil
}

// failOn returns a mapper that fails for values that contain mark.
func failOn(mark string) func(_, v string) (string, error) {
	return func(_, v string) (string, error) {
		if strings.Contains(v, mark) {
			return "", errBad
		}
		return v, nil
	}
}

// process is Process for a function.
func process[V, R any](s stream.Stream[string, V], name string, f processor.Func[string, V, R], uses ...store.Ref) stream.Stream[string, R] {
	return s.Process(name, func() processor.Func[string, V, R] { return f }, uses...)
}

// history emits all of a key's values so far. It changes its state in place.
func history(s text, options ...store.Option) text {
	seen := store.New("seen", serde.String, serde.JSON[map[int]string](), options...)
	return process(s, "history", func(c *textScope, r textRecord) error {
		values, ok := seen.Get(c, r.Key)
		if !ok {
			values = map[int]string{}
		}
		values[len(values)] = r.Value
		seen.Put(c, r.Key, values)
		all := ""
		for i := range len(values) {
			all += values[i]
		}
		c.Emit(all)
		return nil
	}, seen)
}

// database is only ever compared and named: the driver commits to memory.
type database struct {
	checkpoint.Database
	name string
}

func (d database) Place() string { return d.name }

// sink can't render a record that prints with a "!".
type sink[V any] struct{ db string }

type rowCount int

func (n rowCount) Len() int { return int(n) }

func (s sink[V]) Database() checkpoint.Database { return database{name: s.db} }
func (sink[V]) Check(context.Context) error     { return nil }
func (sink[V]) Render(rs []processor.Record[string, V]) (checkpoint.Write, error) {
	if strings.Contains(show(rs), "!") {
		return nil, errBad
	}
	return rowCount(len(rs)), nil
}

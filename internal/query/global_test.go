package query_test

import (
	"cmp"
	"errors"
	"fmt"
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

var names = topic("names")

// enrich replaces each value by its row. An empty value has no key to look up.
func enrich(s text, table stream.GlobalTable[string, string]) text {
	return s.LookupGlobal(table, "enrich", func(_, v string) (string, bool) { return v, v != "" }, orNone)
}

func orNone(_ string, row *string) (string, error) { return *cmp.Or(row, new(absent)), nil }

func TestGlobalLookupsMatchAModel(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 3))
		topology := stream.NewTopology()
		table := topology.Global(names, "names")
		enrich(topology.From(in), table).To(out)
		d := streamtest.New(t, topology, stream.Config{}, 3)
		model, want, now := map[string]string{}, map[string]string{}, int64(0)
		key := func() string { return strings.Repeat("k", random.IntN(12)) }
		for round := range 12 {
			shake(d, random)
			for range random.IntN(12) {
				// Any partition, as after a topic has grown. A large change empties the caches.
				now++
				r := processor.Record[[]byte, []byte]{Key: []byte(key()), Time: time.UnixMilli(now), Tombstone: random.IntN(4) == 0}
				r.Source.Partition, r.Value = random.Int32N(3), fmt.Appendf(nil, "%0*d", 40_000*(random.IntN(20)/19), now)
				if model[string(r.Key)] = string(r.Value); r.Tombstone {
					delete(model, string(r.Key))
				}
				d.SendRaw("names", r)
			}
			for i := range 20 {
				id, k := fmt.Sprint(round, "/", i), key()
				name, found := model[k]
				want[id], _ = orAbsent(name, found && k != "", nil)
				d.Send(in, id, k, time.UnixMilli(now))
			}
			must(t, d.Drain())
			wantRows(t, d.App(), table.Store(), nil, nil, model)
		}
		results := d.Read(out)
		for _, r := range results {
			if r.Value != want[r.Key] {
				t.Fatalf("record %s found %.20q, want %.20q", r.Key, r.Value, want[r.Key])
			}
		}
		if len(results) != len(want) {
			t.Fatalf("%d records gave %d results", len(want), len(results))
		}
	}
}

func TestGlobalHistoryMatchesAModel(t *testing.T) {
	t.Parallel()
	const history = 30
	for seed := range uint64(3) {
		random := rand.New(rand.NewPCG(seed, 4))
		topology := stream.NewTopology()
		table := topology.Global(names, "names", store.History(ms(history)))
		enrich(topology.From(in), table).To(out)
		d := streamtest.New(t, topology, stream.Config{}, 2)
		model, want := versions{history: history}, map[string]string{}
		for round := range 12 {
			shake(d, random)
			model.feed(d, names, random, 25)
			must(t, d.Drain())
			for i := range 20 {
				id, k, at := fmt.Sprint(round, "/", i), fmt.Sprint("k", random.IntN(9)), model.now-random.Int64N(history+20)
				if at < model.now-history {
					id += " may be late"
				}
				want[id] = model.at(k, at)
				d.Send(in, id, k, time.UnixMilli(at))
			}
			must(t, d.Drain())
			model.check(t, d.App(), table.Store())
		}
		for _, r := range d.Read(out) {
			if r.Value != want[r.Key] {
				t.Fatalf("record %s found %q, want %q", r.Key, r.Value, want[r.Key])
			}
			delete(want, r.Key)
		}
		for _, letter := range d.DeadLetters() {
			if !errors.Is(letter.Err, stream.ErrLate) || !strings.HasSuffix(string(letter.Key), "late") {
				t.Fatalf("record %s was refused: %v", letter.Key, letter.Err)
			}
			delete(want, string(letter.Key))
		}
		if len(want) > 0 || len(d.DeadLetters()) == 0 {
			t.Fatalf("%d records were late, and these vanished: %v", len(d.DeadLetters()), want)
		}
	}
}

func TestLagMakesNoGlobalLookupLate(t *testing.T) {
	t.Parallel()
	topology := stream.NewTopology()
	enrich(topology.From(in).Repartition("spread", 2), topology.Global(names, "names", store.History(ms(5)))).To(out)
	d := streamtest.New(t, topology, stream.Config{}, 2)
	const backlog = 300
	for at := range int64(backlog) {
		d.Send(names, "k", fmt.Sprint(at), time.UnixMilli(at))
		d.Send(in, fmt.Sprint(at), "k", time.UnixMilli(at))
	}
	must(t, d.Drain())
	results := d.Read(out)
	if len(results) != backlog || slices.ContainsFunc(results, func(r row) bool { return r.Key != r.Value }) {
		t.Errorf("%d records were late, and the others found %v", len(d.DeadLetters()), results)
	}
}

func TestAnUndecodableGlobalRowIsNamed(t *testing.T) {
	t.Parallel()
	quoted := stream.NewTopic("names", serde.String, serde.JSON[string]())
	topology := stream.NewTopology()
	table := topology.Global(quoted, "names")
	enrich(topology.From(in), table).To(out)
	d := streamtest.New(t, topology, stream.Config{DeadLetters: stream.DeadLetters{Accept: stream.AcceptAll}}, 1)
	d.Send(quoted, "good", "Ada", d.Now())
	d.Send(names, "bad", "{", d.Now())
	d.Send(in, "1", "good", d.Now())
	must(t, d.Drain())

	d.Send(in, "2", "bad", d.Now())
	position := processor.Position{Topic: "names", Offset: 1}.String()
	wantError(t, d.Drain(), position)
	_, err := get(d.App(), table.Store(), "bad")
	wantError(t, err, position)

	d.Send(quoted, "bad", "Bea", d.Now())
	must(t, d.Drain())
	if got := d.Read(out); len(got) != 2 || got[1].Value != "Bea" || len(d.DeadLetters()) > 0 {
		t.Errorf("once the row is mended the output is %v, with dead letters %v", got, d.DeadLetters())
	}
}

func TestMisusedGlobalTablesAreRefused(t *testing.T) {
	t.Parallel()
	for phrase, declare := range map[string]func(*stream.Topology, text){
		"only option": func(t *stream.Topology, _ text) { t.Global(names, "names", store.TTL(time.Hour)) },
		"whole topic": func(t *stream.Topology, _ text) { t.Global(names.WithPriority(1), "names") },
		"this topology": func(_ *stream.Topology, s text) {
			enrich(s, stream.NewTopology().Global(names, "names"))
		},
		"could find other rows": func(t *stream.Topology, s text) {
			enrich(s, t.Global(names, "names")).Table("rows", store.Local())
		},
		"not by another step": func(t *stream.Topology, s text) {
			process(s, func(*scope, row) error { return nil }, t.Global(names, "names").Store())
		},
	} {
		topology := stream.NewTopology()
		declare(topology, topology.From(in))
		_, err := topology.Describe()
		wantError(t, err, phrase)
	}
}

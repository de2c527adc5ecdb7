package stream_test

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

// pair is a join's result. A missing side is zero, and a tombstone has neither.
type pair struct {
	key    string
	values [2]int64
	at     int64
}

var pairs = stream.NewTopic("pairs", serde.String, serde.JSON[[2]int64]())

// joinModel compares each record with all earlier ones.
type joinModel struct {
	keeps   [2]bool
	reach   [2]int64 // how much later than a side's record its partner may be
	grace   int64
	rows    []*joinRow
	results []pair
	late    []int64
}

type joinRow struct {
	event
	waiting bool
}

func (m *joinModel) over(e event, now int64) bool { return e.at+m.reach[e.side]+m.grace < now }

func (m *joinModel) add(e event, now int64) {
	switch {
	case e.value == 0:
		m.settle(func(o event) int64 {
			if o.key == e.key && o.side == e.side {
				return e.at
			}
			return 0
		})
		m.rows = slices.DeleteFunc(m.rows, func(r *joinRow) bool { return r.key == e.key && r.side == e.side })
		if e.side == 0 {
			m.results = append(m.results, pair{key: e.key, at: e.at})
		}
	case m.over(e, now):
		m.late = append(m.late, e.value)
	default:
		row := &joinRow{e, m.keeps[e.side]}
		for _, r := range m.rows {
			if r.key == e.key && r.side != e.side && r.at <= e.at+m.reach[e.side] && e.at <= r.at+m.reach[r.side] {
				p := pair{key: e.key, at: max(e.at, r.at)}
				p.values[e.side], p.values[r.side] = e.value, r.value
				m.results, r.waiting, row.waiting = append(m.results, p), false, false
			}
		}
		m.rows = append(m.rows, row)
	}
}

func (m *joinModel) settle(now func(event) int64) {
	for _, r := range m.rows {
		if r.waiting && m.over(r.event, now(r.event)) {
			p := pair{key: r.key, at: r.at}
			p.values[r.side], r.waiting = r.value, false
			m.results = append(m.results, p)
		}
	}
}

func endOfTime(event) int64 { return 1 << 60 }

// declare joins under the name "pairs". Values are padded to fill pages sooner.
func (m *joinModel) declare(l, r amounts, padding int) {
	span := stream.Within(time.Duration(m.reach[0]) * ms).Before(time.Duration(m.reach[1]) * ms).Grace(time.Duration(m.grace) * ms)
	l, r = l.WithCodecs(nil, padded(padding)), r.WithCodecs(nil, padded(padding))
	both := func(l, r *int64) ([2]int64, error) {
		return [2]int64{*cmp.Or(l, new(int64)), *cmp.Or(r, new(int64))}, nil
	}
	switch m.keeps {
	case [2]bool{}:
		l.Join(r, "pairs", span, func(l, r int64) ([2]int64, error) { return both(&l, &r) }).To(pairs)
	case [2]bool{true}:
		l.LeftJoin(r, "pairs", span, func(l int64, r *int64) ([2]int64, error) { return both(&l, r) }).To(pairs)
	default:
		l.OuterJoin(r, "pairs", span, both).To(pairs)
	}
}

type padded int

func (p padded) Append(dst []byte, v int64) ([]byte, error) {
	return serde.Int64.Append(append(dst, make([]byte, p)...), v)
}
func (p padded) Decode(src []byte) (int64, error) { return serde.Int64.Decode(src[p:]) }

func (m *joinModel) check(tr *trial) {
	tr.Helper()
	var got []pair
	for _, r := range tr.d.Read(pairs) {
		got = append(got, pair{r.Key, r.Value, r.Time.UnixMilli()})
	}
	expectSame(tr.T, "results", got, m.results)
	expectSame(tr.T, "tombstones before each match", tombstonesBefore(got), tombstonesBefore(m.results))
}

// tombstonesBefore returns the matches, with the number of their key's earlier
// tombstones in place of their time.
func tombstonesBefore(results []pair) (matches []pair) {
	tombstones := map[string]int64{}
	for _, p := range results {
		if p.values == [2]int64{} {
			tombstones[p.key]++
		} else if !slices.Contains(p.values[:], 0) {
			matches = append(matches, pair{p.key, p.values, tombstones[p.key]})
		}
	}
	return matches
}

func eachJoin(t *testing.T, seeds uint64, run func(*trial, *joinModel)) {
	t.Helper()
	for name, keeps := range map[string][2]bool{"inner": {}, "left": {true}, "full outer": {true, true}} {
		trials(t, name, seeds, func(tr *trial) {
			run(tr, &joinModel{keeps: keeps, reach: [][2]int64{{5, 5}, {12, 0}, {0, 9}, {0, 0}, {30, 3}}[tr.IntN(5)], grace: []int64{0, 7}[tr.IntN(2)]})
		})
	}
}

// aligned returns a partition's events in the order in which its task takes them.
func aligned(events []event, partition, of int32) (order []event) {
	var queues [2][]event
	for _, e := range events {
		if e.partition(of) == partition {
			queues[e.side] = append(queues[e.side], e)
		}
	}
	for len(queues[0])+len(queues[1]) > 0 {
		q := &queues[0]
		if len(*q) == 0 || len(queues[1]) > 0 && queues[1][0].at < (*q)[0].at {
			q = &queues[1]
		}
		order, *q = append(order, (*q)[0]), (*q)[1:]
	}
	return order
}

func TestJoinsMatchModel(t *testing.T) {
	eachJoin(t, 24, func(tr *trial, m *joinModel) {
		self, diverted := tr.IntN(5) == 0, tr.heads()
		l := tr.topology.From(sides[0])
		r := l
		if !self {
			r = tr.topology.From(sides[1])
		}
		m.declare(l, r, []int{0, 700}[tr.IntN(2)])
		if diverted {
			if l.Late().To(tardy); !self {
				r.Late().To(tardy)
			}
		}
		tr.start()

		now := map[int32]int64{}
		for events := range slices.Chunk(tr.events(90, 1+tr.IntN(4), 30), 30) {
			for i := range events {
				if !self {
					events[i].side = tr.IntN(2)
				}
				if tr.IntN(25) == 0 {
					events[i].value = 0
				}
			}
			for p := range tr.partitions {
				for _, e := range aligned(events, p, tr.partitions) {
					if m.add(e, now[p]); self {
						e.side = 1
						m.add(e, now[p])
					}
					now[p] = max(now[p], e.at)
					m.settle(func(e event) int64 { return now[e.partition(tr.partitions)] })
				}
			}
			tr.feed(events)
			m.check(tr)
		}
		tr.finish("pairs")
		m.settle(endOfTime)
		m.check(tr)
		expectSame(tr.T, "late records", tr.late(diverted), m.late)
	})
}

// One side or both are rekeyed, and the right may be the left's own records.
func TestJoinsThroughRepartition(t *testing.T) {
	next := func(k string) string { return string('a' + (k[0]-'a'+1)%4) }
	eachJoin(t, 15, func(tr *trial, m *joinModel) {
		self, both := tr.IntN(3) == 0, tr.heads()
		l := tr.topology.From(sides[0])
		r := l
		if !self {
			r = tr.topology.From(sides[1])
		}
		if tr.heads() { // an inner join then holds nothing back
			l, r = l.DropTombstones(), r.DropTombstones()
		}
		if both {
			l = l.MapKey("same", sameKey)
		}
		m.declare(l, r.MapKey("next", next), 0)
		tr.start()
		events := tr.events(60, 4, m.grace)
		for i, e := range events {
			if !self && tr.IntN(4) == 0 {
				events[i].side = 1
			} else {
				m.add(e, 0)
			}
			if self || events[i].side == 1 {
				m.add(event{1, next(e.key), e.at, e.value}, 0)
			}
		}
		tr.feed(events)
		tr.finish("pairs")
		m.settle(endOfTime)
		m.check(tr)
		expect(tr.T, "dead letters", tr.d.DeadLetters(), "[]")
	})
}

func withRow(v string, row *string) (string, error) { return v + *cmp.Or(row, new("-")), nil }

// driveTwo is drive for two inputs.
func driveTwo(t *testing.T, c stream.Config, partitions int32, other stream.Topic[string, string], build func(a, b text)) *streamtest.Driver {
	t.Helper()
	topology := stream.NewTopology()
	build(topology.From(input), topology.From(other))
	return streamtest.New(t, topology, c, partitions)
}

func leftJoined(a, b text) { a.LeftJoin(b, "j", stream.Within(5*ms), withRow).To(output) }

func TestJoinOfRecordsWithoutKeys(t *testing.T) {
	d := driveTwo(t, strict, 1, second, leftJoined)
	d.SendRaw("second", rawRecord{Value: []byte("r"), Time: noon})
	feed(t, d, null+"=l")
	expect(t, "results", written(d, output), null+"=l-")
	expect(t, "dead letters", dead(d), null+"=r")
}

func TestLookup(t *testing.T) {
	moved := func(s text, name string, move bool) text {
		if move {
			return s.MapKey(name, strings.ToLower)
		}
		return s
	}
	const (
		inOrder    = "a=1- a=2x a=3x a=4y a=∅ b=5- a=6z"
		neverOlder = "a=1. a=2[xyz] a=3[xyz] a=4[yz] a=∅ b=5- a=6z"
		newest     = "a=1z a=2z a=3z a=4z a=∅ b=5- a=6z"
	)
	for name, c := range map[string]struct {
		table                 stream.Topic[string, string]
		moveStream, moveTable bool
		want                  string
	}{
		"by time, the table first on ties": {second, false, false, inOrder},
		"rekeyed stream":                   {second, true, false, inOrder},
		"rekeyed table":                    {second, false, true, neverOlder},
		"both rekeyed":                     {second, true, true, neverOlder},
		"bootstrap":                        {second.Bootstrap(), false, false, newest},
		"bootstrap of a rekeyed table":     {second.Bootstrap(), false, true, newest},
	} {
		for _, epoch := range []int{1, 1 << 20} {
			t.Run(fmt.Sprint(name, epoch), func(t *testing.T) {
				topology := stream.NewTopology()
				table := moved(topology.From(c.table), "t", c.moveTable).Table("rows")
				moved(topology.From(input), "s", c.moveStream).Lookup(table, "l", withRow).To(output)
				d := streamtest.New(t, topology, strict, 1)
				d.Limit(epoch, 0)
				d.Crash(streamtest.LoseState)
				sendAt(d, second, "a=w@10 a=v@10 a=u@10 a=x@10 a=y@20 b=x@20 b=∅@30 a=z@40")
				feedAt(t, d, "a=1@5 a=2@10 a=3@19 a=4@20 a=∅@25 b=5@30 a=6@50")
				if got := written(d, output); !regexp.MustCompile("^" + c.want + "$").MatchString(got) {
					t.Errorf("got %s, want %s", got, c.want)
				}
			})
		}
	}
}

func TestJoinedKeysMustMeet(t *testing.T) {
	t.Run("partition counts", func(t *testing.T) {
		topology, tb := stream.NewTopology(), &refusal{}
		leftJoined(topology.From(input), topology.From(second).Repartition("wide", 6))
		expectError(t, tb.of(func() { streamtest.New(tb, topology, strict, 4) }), "4 and 6 partitions", "Repartition")
	})
	t.Run("key codecs", func(t *testing.T) {
		topology := stream.NewTopology()
		leftJoined(topology.From(input), topology.From(stream.NewTopic("second", serde.JSON[string](), serde.String)))
		_, err := topology.Describe()
		expectError(t, err, `"second"`, "Repartition")
	})
	other := second.WithPartitioner(func(key []byte, n int32) int32 { return (input.Partition(key, n) + 1) % n })
	for name, declared := range map[string]stream.Topic[string, string]{"declared": other, "undeclared": second} {
		t.Run(name+" partitioner", func(t *testing.T) {
			d := driveTwo(t, lenient, 3, declared, leftJoined)
			sendAt(d, other, "a=r@1")
			expectError(t, d.Drain(), `"second"`, "Repartition")

			d = driveTwo(t, strict, 3, declared, func(a, b text) { leftJoined(a, b.Repartition("placed", 0)) })
			sendAt(d, other, "a=r@1")
			feedAt(t, d, "a=l@2")
			expect(t, "with the advice taken", writtenAt(d, output), "a=lr@2")
		})
	}
}

// refusal catches what a driver would end a test for.
type refusal struct{}

func (*refusal) Helper()                           {}
func (*refusal) Fatalf(format string, args ...any) { panic(fmt.Errorf(format, args...)) }

func (*refusal) of(f func()) (err error) {
	defer func() { err, _ = recover().(error) }()
	f()
	return nil
}

// Each record fits a changelog record, and no two do together.
func TestJoinOfLargeRecords(t *testing.T) {
	d := driveTwo(t, strict, 1, second, func(a, b text) {
		a.Join(b, "j", stream.Within(5*ms), func(l, r string) (string, error) { return l[:1] + r[:1], nil }).To(output)
	})
	padding := strings.Repeat(".", 600<<10)
	sendAt(d, second, "a=x"+padding+"@3 a=y"+padding+"@4")
	feedAt(t, d, "a=1"+padding+"@1 a=2"+padding+"@2 a=3@5")
	expect(t, "results", written(d, output), "a=1x a=2x a=1y a=2y a=3x a=3y")
}

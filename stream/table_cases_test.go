package stream_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

func bothRows(l, r *string) (string, error) {
	if l == nil || r == nil {
		return "", stream.Skip
	}
	return *l + *r, nil
}

// byInitial takes a value's first letter for its foreign key.
func byInitial(_, v string) (string, bool) { return v[:1], v[0] != '-' }

func TestTableJoinSendsAKeyOnceAnEpoch(t *testing.T) {
	d := driveTwo(t, strict, 1, second, func(a, b text) {
		joined := a.Table("l").Join(b.Table("r"), "j", bothRows)
		joined.To(output)
		joined.Into("rows", sink[string]{"db"})
	})
	sendAt(d, second, "a=x@2 a=y@4 c=x@5 d=∅@5")
	feedAt(t, d, "a=1@1 a=2@3 b=1@5")
	feedAt(t, d, "a=∅@6 b=∅@6 c=3@4")
	expect(t, "results", writtenAt(d, output), "a=2y@4 a=∅@6 c=3x@5")
	expect(t, "rows", show(d.Sunk[string, string]("rows")), "a=2y a=∅ c=3x")
}

// A row of the inner join comes and goes within an epoch, and the outer one sees it.
func TestJoinOfARowThatIsGoneByTheSeal(t *testing.T) {
	third := stream.NewTopic("third", serde.String, serde.String)
	topology := stream.NewTopology()
	inner := topology.From(input).Table("l").Join(topology.From(second).Table("r"), "inner", bothRows)
	inner.Join(topology.From(third).Table("t", store.EveryUpdate()), "outer", bothRows).To(output)
	d := streamtest.New(t, topology, strict, 1)
	sendAt(d, second, "a=r@1")
	sendAt(d, third, "a=t@3")
	feedAt(t, d, "a=l@2 a=∅@4")
	expect(t, "results", written(d, output), "a=lrt a=∅")
}

func TestForeignKeyChanges(t *testing.T) {
	d := driveTwo(t, strict, 2, second, func(a, b text) {
		a.Table("l").JoinForeign(b.Table("r"), "j", byInitial, func(l string, r *string) (string, error) { return bothRows(&l, r) }).To(output)
	})
	sendAt(d, second, "x=X@1 y=Y@1")
	for step := range strings.FieldsSeq("k=z1@2 k=x2@3 k=y3@4 k=-4@5 k=y5@6 k=z6@7 k=∅@8 k=x7@9 k=∅@10") {
		feedAt(t, d, step)
	}
	expect(t, "results", writtenAt(d, output), "k=x2X@3 k=y3Y@4 k=∅@5 k=y5Y@6 k=∅@7 k=x7X@9 k=∅@10")
}

// The left side is an hour ahead when an old right row comes round the loop.
func TestForeignJoinMakesNothingLate(t *testing.T) {
	d := driveTwo(t, strict, 1, second, func(a, b text) {
		joined := a.Table("l").JoinForeign(b.Table("r"), "j", byInitial, withRow)
		unwindowed(joined.Stream().Window(stream.Tumbling(10*ms)).Reduce("windows", concat), "plain").To(output)
		b.Distinct("right-time", 10*ms)
	})
	feedAt(t, d, "a=x1@1 b=y2@3600000")
	sendAt(d, second, "x=X@2")
	feed(t, d, "")
	expect(t, "dead letters", d.DeadLetters(), "[]")
	expect(t, "result", latest(d.Read(output))["a"], "x1-x1X")
}

func TestForeignJoinOfTablesThatAreNotPartitionedAlike(t *testing.T) {
	odd := input.WithPartitioner(func(key []byte, n int32) int32 { return (input.Partition(key, n) + 1) % n })
	topology := stream.NewTopology()
	right := topology.From(second).Repartition("wide", 5).Table("r")
	topology.From(odd).Table("l").JoinForeign(right, "j", byInitial, withRow).To(output)
	d := streamtest.New(t, topology, strict, 3)
	sendAt(d, second, "x=X@1 y=Y@1")
	sendAt(d, odd, "a=x@2 b=y@2 c=x@2 d=z@2")
	feed(t, d, "")
	expect(t, "results", compacted(d, output), "map[a:xX b:yY c:xX d:z-]")
}

// Each fan-out is more than one record may cause, and a crash cuts it short.
func TestForeignFanOutResumesAcrossEpochs(t *testing.T) {
	for name, c := range map[string]struct {
		partitions     int32
		referrers, row int
	}{"to many rows": {1, 600, 60 << 10}, "to many tasks": {40, 200, 900 << 10}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			calls := 0
			d := driveTwo(t, strict, c.partitions, second, func(a, b text) {
				joined := a.Table("l").JoinForeign(b.Table("r"), "j", byInitial, func(l string, r *string) (string, error) {
					if r == nil {
						return "", stream.Skip
					}
					if calls++; c.partitions > 1 {
						return l, nil
					}
					return *r, nil
				}, store.EveryUpdate())
				joined.To(output)
			})
			for i := range c.referrers {
				d.Send(input, fmt.Sprint(i), "x", noon)
			}
			feed(t, d, "")
			d.Send(second, "x", strings.Repeat(".", c.row), noon)
			for range 15 {
				d.Crash(0)
			}
			d.Crash(streamtest.BeforeCommit)
			feed(t, d, "")
			results := d.Read(output)
			expect(t, "results, and their keys", fmt.Sprint(len(results), len(latest(results))), fmt.Sprint(c.referrers, c.referrers))
			if calls > c.referrers+c.referrers/10 {
				t.Errorf("%d rows were joined %d times, so the crash cost more than an epoch", c.referrers, calls)
			}
		})
	}
}

func TestTableErrorsThatMayNotBeSetAside(t *testing.T) {
	keep := func(all, v string) (string, error) { return all + v, nil }
	fail := func(_, v string) (string, error) { return failOn("!")("", v) }
	for name, build := range map[string]func(a, b text){
		"Regroup g": func(a, _ text) { a.Table("l").Regroup("g", byValue, keep, fail).To(output) },
		"JoinForeign j": func(a, b text) {
			a.Table("l").JoinForeign(b.Table("r"), "j", byInitial, func(l string, _ *string) (string, error) { return fail("", l) }).To(output)
		},
	} {
		d := driveTwo(t, lenient, 1, second, build)
		if send(d, "a=x!"); name == "Regroup g" {
			feed(t, d, "")
			send(d, "a=y")
		}
		expectError(t, d.Drain(), name, "-repartition", errBad.Error())
	}
}

func TestEveryUpdateFailsTheRecord(t *testing.T) {
	d := drive(t, lenient, 1, func(s text) {
		s.Reduce("all", concat, store.EveryUpdate()).Stream().Map(failOn("!")).To(output)
	})
	feed(t, d, "a=1 a=! a=2")
	expect(t, "results", written(d, output), "a=1 a=12")
	expect(t, "dead letters", dead(d), "a=!")
}

func TestRegroupOfRowsThatFitARecordOnlyAlone(t *testing.T) {
	d := drive(t, strict, 1, func(s text) {
		s.Table("rows").Regroup("sizes", func(_, _ string) string { return "all" },
			func(n int64, v string) (int64, error) { return n + int64(len(v)), nil },
			func(n int64, v string) (int64, error) { return n - int64(len(v)), nil }).To(numbers)
	})
	feed(t, d, "a="+strings.Repeat(".", 600_000))
	feed(t, d, "a="+strings.Repeat(".", 700_000))
	expect(t, "sizes", compacted(d, numbers), "map[all:700000]")
}

func TestTableCodecsAreThoseOfLaterSteps(t *testing.T) {
	topology := stream.NewTopology()
	topology.From(input).Table("rows").WithCodecs(nil, serde.JSON[string]()).Throttle("slow", ms).To(output)
	text, err := topology.Describe()
	noError(t, err)
	for _, want := range []string{"store rows [string string]", "throttle/v1 of string " + serde.ID(serde.JSON[string]())} {
		if !strings.Contains(text, want) {
			t.Errorf("the description lacks %q:\n%s", want, text)
		}
	}
}

func TestTableFaults(t *testing.T) {
	topology := stream.NewTopology()
	s := topology.From(input)
	rows := s.Table("rows")
	s.Table("both", store.History(time.Second), store.TTL(time.Second))
	s.Table("brief", store.History(0))
	s.Count("counts", store.History(time.Second))
	s.Distinct("once", time.Second, store.EveryUpdate())
	process(s, "p", func(*textScope, processor.Record[string, string]) error { return nil }, rows.Filter(func(_, _ string) bool { return true }).Store())
	s.Window(stream.Tumbling(ms).Final()).Count("final", store.EveryUpdate())
	rows.Throttle("slow", -ms)
	rows.Join(s.WithCodecs(serde.JSON[string](), nil).Table("other"), "keys", bothRows)
	rows.Join(stream.NewTopology().From(second).Table("far"), "apart", bothRows)
	rows.JoinForeign(rows, "forgetful", byInitial, withRow, store.TTL(time.Second))
	_, err := topology.Describe()
	expectError(t, err, "both a TTL and a history", "history of 0s", "Count counts: only Stream.Table", `"once" is none`, "a table which has none",
		"final windows", "the delay -1ms", "Join keys: the tables encode keys", "Join apart: the table belongs to another", "forgetful: its only option")
}

package stream_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

func sunk[V any](d *streamtest.Driver, name string) string {
	return show(d.Sunk[string, V](name))
}

func TestIntoHandsOverOnlyWhenItMust(t *testing.T) {
	db := sink[string]{"db"}
	const records = "a=1 ∅= a=∅"
	for name, c := range map[string]struct {
		build          func(text)
		handOver, rows string
	}{
		"alone":           {func(s text) { s.Into("rows", db) }, "", records},
		"one database":    {func(s text) { s.Into("rows", db); s.Into("more", db) }, "", records},
		"two databases":   {func(s text) { s.Into("rows", db); s.Into("more", sink[string]{"other"}) }, "<app>-rows-handover", records},
		"beside a topic":  {func(s text) { s.Into("rows", db); s.To(output) }, "<app>-rows-handover", records},
		"a logged table":  {func(s text) { s.Reduce("n", concat).Into("rows", db) }, "<app>-rows-table-handover", "a=1"},
		"a local table":   {func(s text) { s.Reduce("n", concat, store.Local()).Into("rows", db) }, "", "a=1"},
		"a stage its own": {func(s text) { s.Repartition("r", 0).Into("rows", db) }, "", records},
	} {
		t.Run(name, func(t *testing.T) {
			topology := stream.NewTopology()
			c.build(topology.From(input))
			d := streamtest.New(t, topology, strict, 1)
			d.Crash(streamtest.CommitUnknown)
			d.Crash(streamtest.BeforeCommit)
			feed(t, d, records)
			expect(t, "rows", sunk[string](d, "rows"), c.rows)
			plan, _ := topology.Describe()
			if strings.Contains(plan, "hand over") != (c.handOver != "") || !strings.Contains(plan, c.handOver) || !strings.Contains(plan, "commits to db") {
				t.Errorf("want hand-over %q in\n%s", c.handOver, plan)
			}
		})
	}
}

func TestRejectedRows(t *testing.T) {
	for name, c := range map[string]struct {
		before     func(text) text
		rows, dead string
	}{
		"take their record out of a stateless stage": {func(s text) text { return s }, "a=1 c=4", "b=2,3!"},
		"go alone where there is state":              {func(s text) text { return history(s, store.Local()) }, "a=1 b=2 c=4", "b=3!"},
	} {
		build := func(s text) { c.before(s).FlatMap(commaSeparated).Into("rows", sink[string]{"db"}) }
		t.Run(name, func(t *testing.T) {
			d := drive(t, lenient, 1, build)
			feed(t, d, "a=1 b=2,3! c=4")
			expect(t, "rows", sunk[string](d, "rows"), c.rows)
			expect(t, "dead letters", dead(d), c.dead)

			d = drive(t, strict, 1, build)
			send(d, "a=1 b=2,3! c=4")
			expectError(t, d.Drain(), `topic "in" partition 0 offset 1: rows`, "bad value")
		})
	}
}

func TestFailedRecordLeavesNoRows(t *testing.T) {
	d := drive(t, lenient, 1, func(s text) {
		s.FlatMap(commaSeparated).Map(failOn("BAD")).Into("rows", sink[string]{"db"})
	})
	feed(t, d, "a=1 b=2,BAD c=3! d=4")
	expect(t, "rows", sunk[string](d, "rows"), "a=1 d=4")
	expect(t, "dead letters", dead(d), "b=2,BAD c=3!")
}

func TestReplayIsSilent(t *testing.T) {
	peeks := 0
	d := drive(t, strict, 1, func(s text) {
		s.Peek(func(textRecord) { peeks++ }).Count("n", store.Local()).Into("rows", sink[int64]{"db"})
	})
	d.Crash(streamtest.LoseState)
	feed(t, d, "a= ∅= a=")
	feed(t, d, "a=")
	expect(t, "rows, dead letters and peeks", []any{sunk[int64](d, "rows"), dead(d), peeks}, "[a=2 a=3 ∅= 4]")
}

type cells = stream.Stream[string, []int]

func addInPlace(sum, v []int) []int { sum[0] += v[0]; return sum }

// adopt makes a key's first value its accumulator.
func adopt(sum, v []int) ([]int, error) {
	if sum == nil {
		return v, nil
	}
	return addInPlace(sum, v), nil
}

// runningSum puts a key's first value in its store, and changes it there.
func runningSum(s cells, name string) cells {
	sums := store.New(name+"-sums", serde.String, serde.JSON[[]int](), store.Local())
	return process(s, name, func(c *processor.Context[string, []int], r processor.Record[string, []int]) error {
		sum, _ := sums.Get(c, r.Key)
		sum, _ = adopt(sum, r.Value)
		sums.Put(c, r.Key, sum)
		c.Emit(sum)
		return nil
	}, sums)
}

// No step may see what another does to memory that it owns.
func TestStepsShareNoMemory(t *testing.T) {
	for name, c := range map[string]struct {
		rows func(cells) cells
		want string
	}{
		"beside Reduce":    {func(s cells) cells { s.Reduce("n", addInPlace, store.Local()); return s }, "a=[1] a=[2] a=[3]"},
		"beside Aggregate": {func(s cells) cells { s.Aggregate("n", adopt, nil, store.Local()); return s }, "a=[1] a=[2] a=[3]"},
		"beside Process":   {func(s cells) cells { runningSum(s, "p"); return s }, "a=[1] a=[2] a=[3]"},
		"two Process":      {func(s cells) cells { runningSum(s, "p"); return runningSum(s, "q") }, "a=[1] a=[3] a=[6]"},
		"after Reduce":     {func(s cells) cells { return s.Reduce("n", addInPlace, store.Local()).Stream() }, "a=[3] a=[6]"},
		"after Process":    {func(s cells) cells { return runningSum(s, "p") }, "a=[1] a=[3] a=[6]"},
		"Process, Process": {func(s cells) cells { return runningSum(runningSum(s, "p"), "q") }, "a=[1] a=[4] a=[10]"},
		"Process, Aggregate": {func(s cells) cells {
			return runningSum(s, "p").Aggregate("n", adopt, nil, store.Local()).Stream()
		}, "a=[4] a=[10]"},
		"after a FlatMap that reuses its buffer": {func(s cells) cells {
			return s.FlatMap(func(_ string, v []int, emit func([]int)) error {
				buffer := slices.Clone(v)
				emit(buffer)
				buffer[0] = 0
				emit(buffer)
				return nil
			})
		}, "a=[1] a=[0] a=[2] a=[0] a=[3] a=[0]"},
	} {
		t.Run(name, func(t *testing.T) {
			d := drive(t, strict, 1, func(s text) {
				c.rows(s.Map(func(_, v string) ([]int, error) { return []int{len(v)}, nil })).Into("rows", sink[[]int]{"db"})
			})
			feed(t, d, "a=x a=xx")
			feed(t, d, "a=xxx")
			expect(t, "rows", sunk[[]int](d, "rows"), c.want)
		})
	}
}

package stream_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

// The joiner or a later step fails for one of a key's referrers, once the answer has come.
func TestForeignJoinSetsAsideOneReferrer(t *testing.T) {
	for _, mark := range []string{"!", "?"} {
		build := func(a, b text) {
			joined := a.Table("l", store.EveryUpdate()).JoinForeign(b.Table("r"), "j", byInitial, func(l string, r *string) (string, error) {
				if strings.Contains(l, "!") {
					return "", errBad
				}
				return withRow(l, r)
			}, store.EveryUpdate())
			joined.Map(failOn("?")).To(output)
		}
		d := driveTwo(t, lenient, 1, second, build)
		sendAt(d, second, "x=X@1")
		feedAt(t, d, "a=x1@2 b=x"+mark+"@2 c=x3@2")
		expect(t, "results", compacted(d, output), "map[a:x1X c:x3X]")
		expect(t, "dead letters", dead(d), "b=x"+mark)
		feedAt(t, d, "b=x2@3")
		expect(t, "mended results", compacted(d, output), "map[a:x1X b:x2X c:x3X]")

		d = driveTwo(t, strict, 1, second, build)
		send(d, "b=x"+mark)
		expectError(t, d.Drain(), "test-j-answers-repartition", errBad.Error())
	}
}

// A right row is too large to be sent when it is first asked for.
func TestSubscriptionOutlivesAnAnswerThatFails(t *testing.T) {
	build := func(a, b text) {
		right := b.Table("r").Map(func(_, v string) (string, error) {
			return strings.ReplaceAll(v, "!", strings.Repeat(".", 2<<20)), nil
		})
		a.Table("l").JoinForeign(right, "j", byInitial, withRow).To(output)
	}
	d := driveTwo(t, lenient, 1, second, build)
	sendAt(d, second, "x=!@1")
	feed(t, d, "")
	feedAt(t, d, "a=x1@2")
	expect(t, "dead letters", len(d.DeadLetters()), "1")
	sendAt(d, second, "x=X@3")
	feedAt(t, d, "b=x2@4")
	expect(t, "results", compacted(d, output), "map[a:x1X b:x2X]")

	d = driveTwo(t, strict, 1, second, build)
	sendAt(d, second, "x=!@1")
	feed(t, d, "")
	sendAt(d, input, "a=x1@2")
	expectError(t, d.Drain(), "test-j-subscriptions-repartition", "JoinForeign j")
}

// A step stamps a row far ahead. Its reader must not refuse what the writer takes for granted.
func TestRowFromTheFutureLosesNoChange(t *testing.T) {
	rows := func(s text) stream.Table[string, string] {
		return process(s, "stamp", func(c *textScope, r textRecord) error {
			if strings.Contains(r.Value, "!") {
				r.Time = time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC)
			}
			c.Forward(r)
			return nil
		}).Table("l", store.EveryUpdate())
	}
	d := drive(t, lenient, 1, func(s text) {
		rows(s).Regroup("sizes", func(_, _ string) string { return "all" },
			func(n int64, v string) (int64, error) { return n + int64(len(v)), nil },
			func(n int64, v string) (int64, error) { return n - int64(len(v)), nil }).To(numbers)
	})
	feed(t, d, "a=x! a=xyz")
	expect(t, "sizes", compacted(d, numbers), "map[all:3]")
	expect(t, "dead letters", dead(d), "a=x!")

	d = driveTwo(t, lenient, 1, second, func(a, b text) {
		rows(a).JoinForeign(b.Table("r"), "j", byInitial, withRow).To(output)
	})
	sendAt(d, second, "x=X@1")
	feed(t, d, "a=x! a=x1")
	expect(t, "results", compacted(d, output), "map[a:x1X]")
}

// A key's updates come from two partitions, so its later one may have the earlier time.
func TestThrottleMakesNothingLate(t *testing.T) {
	var keys [2]string
	for i := range 20 {
		key := fmt.Sprint("k", i)
		keys[input.Partition([]byte(key), 2)] = key
	}
	for _, times := range [][2]int{{100, 50}, {50, 100}} {
		d := drive(t, strict, 2, func(s text) {
			rows := s.MapKey("moved", func(k string) string { return k[:1] }).Table("rows", store.EveryUpdate())
			unwindowed(rows.Throttle("slow", 10*ms).Stream().Window(stream.Tumbling(10*ms)).Reduce("windows", concat), "plain").To(output)
		})
		feedAt(t, d, fmt.Sprintf("%s=x@%d %s=x@%d", keys[0], times[0], keys[1], times[1]))
		noError(t, d.Advance(processor.EventTime, time.Hour))
		expect(t, "dead letters", dead(d), "")
		expect(t, "results", latest(d.Read(output)), "map[k:x]")
	}
}

// In a backlog, such a row would expire before the answer for it came.
func TestForeignJoinRefusesRowsThatExpire(t *testing.T) {
	topology := stream.NewTopology()
	s := topology.From(input)
	brief, lasting := s.Table("brief", store.TTL(time.Minute)), s.Table("lasting")
	brief.JoinForeign(lasting, "left", byInitial, withRow)
	lasting.JoinForeign(lasting.Join(brief, "both", bothRows), "right", byInitial, withRow)
	_, err := topology.Describe()
	expectError(t, err, `JoinForeign left: table "brief" has a TTL`, `JoinForeign right: table "brief" has a TTL`)
}

func TestStoreOfATableThatHasNone(t *testing.T) {
	d := drive(t, lenient, 1, func(s text) {
		none := s.Table("rows").Filter(func(_, _ string) bool { return true }).Store()
		process(s, "p", func(c *textScope, r textRecord) error {
			none.Get(c, r.Key)
			return nil
		})
	})
	send(d, "a=1")
	expectError(t, d.Drain(), "a table which has none")
}

// A row that add fails for is in no group, so its next change must not remove it from one.
func TestRegroupLeavesOutARowThatFails(t *testing.T) {
	for _, options := range [][]store.Option{nil, {store.EveryUpdate()}} {
		build := func(s text) {
			s.Table("rows", store.EveryUpdate()).Regroup("sizes", func(_, v string) string { return v[:1] },
				func(n int64, v string) (int64, error) { _, err := failOn("!")("", v); return n + int64(len(v)), err },
				func(n int64, v string) (int64, error) { return n - int64(len(v)), nil }, options...).To(numbers)
		}
		d := drive(t, lenient, 1, build)
		for _, step := range [][2]string{
			{"a=x1 b=x22 c=x! d=x! e=z!", "map[x:5]"},
			{"a=x!! b=y!", "map[x:0]"}, // their old values leave
			{"a=x1 b=y1 c=x4444 e=∅", "map[x:7 y:2]"},
			{"d=∅ a=∅", "map[x:5 y:2]"},
		} {
			d.Crash(0)
			d.Crash(streamtest.LoseState)
			feed(t, d, step[0])
			expect(t, "sizes after "+step[0], compacted(d, numbers), step[1])
		}
		expect(t, "dead letters", len(d.DeadLetters()), "5")
		expect(t, "rows that are left out", len(stored(d, "sizes-left-out")), "0")

		d = drive(t, strict, 1, build)
		send(d, "a=x!")
		expectError(t, d.Drain(), "test-sizes-repartition", "offset 0", "Regroup sizes", errBad.Error())
	}
}

// A key that moves to an older right row gets a result with an earlier time.
func TestNoHistoryIsMadeFromAForeignJoin(t *testing.T) {
	topology := stream.NewTopology()
	s, day := topology.From(input), store.History(24*time.Hour)
	results := s.Table("l", day).JoinForeign(s.Table("r", day), "j", byInitial, withRow).Stream()
	results.Table("plain")
	results.Table("near", day)
	results.MapKey("moved", sameKey).Table("far", day)
	_, err := topology.Describe()
	expectError(t, err, "Table near keeps a history, and is made from JoinForeign j", "Table far keeps")
	expect(t, "refusals", strings.Count(fmt.Sprint(err), "keeps a history"), "2")
}

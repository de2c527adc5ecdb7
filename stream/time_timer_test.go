package stream_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

// alarms sets a timer for each value "name+milliseconds", and cancels one for
// "name". A timer emits its name and how many its key has had, and fails after
// that if the name is "bad".
type alarms struct {
	clock processor.Clock
	fired store.Def[string, int64]
}

func (a alarms) Process(c *textScope, r textRecord) error {
	name, after, set := strings.Cut(r.Value, "+")
	if !set {
		c.CancelTimer(r.Key, name)
		return nil
	}
	from := r.Time
	if a.clock == processor.WallTime {
		from = c.Now(a.clock)
	}
	n, err := strconv.Atoi(after)
	c.SetTimer(r.Key, name, a.clock, from.Add(time.Duration(n)*ms))
	return err
}

func (a alarms) OnTimer(c *textScope, t processor.Timer[string]) error {
	n, _ := a.fired.Get(c, t.Key)
	a.fired.Put(c, t.Key, n+1)
	if c.Emit(fmt.Sprint(t.Name, n+1)); t.Name == "bad" {
		return errBad
	}
	return nil
}

func withAlarms(clock processor.Clock, options ...store.Option) func(text) {
	a := alarms{clock, store.New("fired", serde.String, serde.Int64, options...)}
	return func(s text) { s.Process("alarms", func() alarms { return a }, a.fired).To(output) }
}

func TestTimersMatchModel(t *testing.T) {
	for name, clock := range map[string]processor.Clock{"event": processor.EventTime, "wall": processor.WallTime} {
		trials(t, name, 15, func(tr *trial) {
			options, logged := []store.Option{}, []string{"alarms-timers"}
			if clock == processor.EventTime && tr.heads() {
				options, logged = append(options, store.Local()), nil
			}
			withAlarms(clock, options...)(tr.topology.From(input))
			tr.partitions = 1
			tr.start()

			set, fired, want := map[[2]string]int64{}, map[string]int{}, []string{}
			reach := func(now int64) {
				for _, id := range slices.SortedFunc(maps.Keys(set), func(a, b [2]string) int { return cmp.Compare(set[a], set[b]) }) {
					if at := set[id]; at <= now {
						fired[id[0]]++
						want = append(want, fmt.Sprintf("%s=%s%d@%d", id[0], id[1], fired[id[0]], at))
						delete(set, id)
					}
				}
			}
			for i := range int64(80) {
				// No two timers are due together, as their order would be open.
				id, now, after := [2]string{string(rune('a' + tr.IntN(3))), string(rune('x' + tr.IntN(3)))}, i*100, 100*tr.Int64N(12)+i+1
				if clock == processor.WallTime {
					tr.crash()
					noError(tr.T, tr.d.Advance(clock, 100*ms))
					now = tr.d.Now().UnixMilli()
					reach(now)
				}
				if tr.IntN(5) == 0 {
					delete(set, id)
					sendAt(tr.d, input, fmt.Sprintf("%s=%s@%d", id[0], id[1], i*100))
				} else {
					set[id] = now + after
					sendAt(tr.d, input, fmt.Sprintf("%s=%s+%d@%d", id[0], id[1], after, i*100))
				}
				if reach(now); tr.IntN(15) == 0 {
					tr.feed(nil)
				}
			}
			noError(tr.T, tr.d.Advance(processor.WallTime, time.Minute))
			tr.finish(logged...)
			reach(1 << 60)
			expect(tr.T, "timers", writtenAt(tr.d, output), strings.Join(want, " "))
		})
	}
}

func TestTimerErrors(t *testing.T) {
	const records = "a=x+1@0 a=bad+2@0 a=y+3@0 a=z+oops@0 b=x@9"
	d := drive(t, lenient, 1, withAlarms(processor.EventTime))
	feedAt(t, d, records)
	expect(t, "results", writtenAt(d, output), "a=x1@1 a=y2@3")
	expect(t, "dead letters", dead(d), "a=z+oops a=bad")
	expectEmpty(t, d, "alarms-timers")

	d = drive(t, strict, 1, withAlarms(processor.EventTime))
	sendAt(d, input, "a=bad+2@0 b=x@9")
	for range 2 { // the timer is still there after the first
		expectError(t, d.Drain(), "alarms", errBad.Error())
	}

	d = drive(t, lenient, 1, withAlarms(processor.WallTime, store.Local()))
	sendAt(d, input, "a=x+1@0")
	expectError(t, d.Drain(), "store.Local")
}

// A result that fails as its window closes is set aside alone.
func TestFailedResultIsADeadLetter(t *testing.T) {
	for _, w := range []stream.Windows{stream.Tumbling(10 * ms), stream.Sessions(ms), stream.Sliding(0)} {
		d := drive(t, lenient, 1, func(s text) {
			unwindowed(s.Window(w.Final()).Reduce("w", concat), "plain").Map(failOn("!")).To(output)
		})
		feedAt(t, d, "a=1@1 b=!@1 c=3@1 d=4@50")
		expect(t, "results", written(d, output), "a=1 c=3")
		expect(t, "dead letters", dead(d), "b=!")
	}
}

func TestDistinctMatchesModel(t *testing.T) {
	const within = 12
	trials(t, "distinct", 15, func(tr *trial) {
		tr.topology.From(sides[0]).Distinct("seen", within*ms).To(numbers)
		tr.start()
		passed, now := map[string][]int64{}, map[int32]int64{}
		var got, want, late []int64
		for events := range slices.Chunk(tr.events(100, 4, 25), 25) {
			for _, e := range events {
				p := e.partition(tr.partitions)
				switch {
				case e.at+within <= now[p]:
					late = append(late, e.value)
				case !slices.ContainsFunc(passed[e.key], func(at int64) bool { return max(at-e.at, e.at-at) < within }):
					want, passed[e.key] = append(want, e.value), append(passed[e.key], e.at)
				}
				now[p] = max(now[p], e.at)
			}
			tr.feed(events)
		}
		tr.finish("seen")
		for _, r := range tr.d.Read(numbers) {
			got = append(got, r.Value)
		}
		expectSame(tr.T, "records", got, want)
		expectSame(tr.T, "late records", tr.late(false), late)
	})
}

func TestDistinctRemembersWhileTwinsAreInTime(t *testing.T) {
	d := drive(t, strict, 1, func(s text) { s.Distinct("seen", 10*ms).To(output) })
	feedAt(t, d, "a=1@0 b=2@18 a=3@9 b=4@8")
	expect(t, "results", written(d, output), "a=1 b=2")
	expect(t, "dead letters", dead(d), "b=4")
}

// One partition's records all cross the repartition before the other's.
func TestDistinctBehindASlowPartition(t *testing.T) {
	d := drive(t, strict, 2, func(s text) {
		s.GroupBy("same", func(_, _ string) string { return "k" }).Distinct("seen", 10*ms).To(output)
	})
	for partition, times := range [][]int64{{25, 100, 200}, {0, 9, 16, 34, 50, 59, 91, 110, 209}} {
		for _, at := range times {
			d.SendRaw(input.Name(), rawRecord{Value: []byte("v"), Time: time.UnixMilli(at), Source: processor.Position{Partition: int32(partition)}})
		}
	}
	noError(t, d.Advance(processor.EventTime, time.Second))
	expect(t, "results", writtenAt(d, output)+dead(d), "k=v@25 k=v@100 k=v@200 k=v@0 k=v@50 k=v@110")
	expectEmpty(t, d, "seen")
}

func TestTTL(t *testing.T) {
	ttl := store.TTL(100 * ms)
	for name, c := range map[string]struct {
		build func(text)
		want  string
	}{
		"process": {func(s text) { history(s, ttl).To(output) }, "a=1@0 a=12@99 b=3@199 a=4@199"},
		"reduce":  {func(s text) { s.Reduce("seen", concat, ttl).To(output) }, "a=1@0 a=12@99 b=3@199 a=4@199"},
		"table":   {func(s text) { s.Table("seen", ttl).To(output) }, "a=1@0 a=2@99 b=3@199 a=4@199"},
	} {
		for _, point := range crashPoints {
			t.Run(fmt.Sprint(name, point), func(t *testing.T) {
				d := drive(t, strict, 1, c.build)
				d.Limit(1, 0)
				for _, r := range []string{"a=1@0", "a=2@99", "b=3@199", "a=4@199"} {
					d.Crash(point)
					feedAt(t, d, r)
				}
				noError(t, d.Advance(processor.EventTime, time.Second))
				expect(t, "results", writtenAt(d, output), c.want)
				expectEmpty(t, d, "seen")
			})
		}
	}

	t.Run("lookup", func(t *testing.T) {
		d := driveTwo(t, strict, 1, second, func(a, b text) { a.Lookup(b.Table("rows", ttl), "l", withRow).To(output) })
		sendAt(d, second, "a=x@0 b=y@100")
		feedAt(t, d, "a=1@99 a=2@100")
		expect(t, "results", written(d, output), "a=1x a=2-")
	})
}

func TestTable(t *testing.T) {
	d := drive(t, strict, 1, func(s text) { s.Table("rows").To(output) })
	feedAt(t, d, "a=1@9 b=2@9 a=3@5")
	d.Crash(streamtest.LoseState)
	feedAt(t, d, "b=∅@10")
	feed(t, d, null+"=4")
	expect(t, "updates", writtenAt(d, output), "a=3@5 b=2@9 b=∅@10")
	expect(t, "dead letters", dead(d), null+"=4")
}

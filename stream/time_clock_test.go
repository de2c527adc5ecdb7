package stream_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

var crashPoints = []streamtest.CrashPoint{streamtest.BeforeCommit, streamtest.CommitUnknown, streamtest.BeforeLocalWrite, streamtest.LoseState}

// countTens writes final counts of windows of 10 ms to numbers.
func countTens(s text, options ...store.Option) {
	unwindowed(s.Window(stream.Tumbling(10*ms).Final()).Count("tens", options...), "plain").To(numbers)
}

// total sums a stream in the briefest windows, so that any delay makes a record late.
func total[K any](tr *trial, s stream.Stream[K, int64]) {
	if tr.heads() {
		s = s.MapKey("again", func(k K) K { return k })
	} else if tr.heads() {
		s = s.Repartition("again", 2)
	}
	sums := s.Window(stream.Tumbling(ms).Final()).Reduce("total", plus)
	sums.Stream().MapKey("all", func(stream.Windowed[K]) string { return "" }).To(numbers)
	s.Late().Peek(func(r processor.Record[K, int64]) { tr.Errorf("late: %+v", r) })
}

func TestChainsMakeNothingLate(t *testing.T) {
	final := func(w stream.Windows) func(*trial, amounts) {
		return func(tr *trial, s amounts) {
			sums := s.Window(w.Grace(3*ms).Final()).Reduce("first", plus).Stream()
			sums.To(stream.NewTopic("between", stream.WindowedCodec(serde.String, w), serde.Int64))
			total(tr, sums)
		}
	}
	plain := func(step func(amounts) amounts) func(*trial, amounts) {
		return func(tr *trial, s amounts) {
			s = step(s)
			s.To(stream.NewTopic("between", serde.String, serde.Int64))
			total(tr, s)
		}
	}
	for name, chain := range map[string]func(*trial, amounts){
		"tumbling":         final(stream.Tumbling(50 * ms)),
		"hopping":          final(stream.Hopping(40*ms, 10*ms)),
		"sliding":          final(stream.Sliding(9 * ms)),
		"sessions":         final(stream.Sessions(6 * ms)),
		"count":            plain(func(s amounts) amounts { return s.Count("first").Stream() }),
		"table with a TTL": plain(func(s amounts) amounts { return s.Table("first", store.TTL(4*ms)).Stream() }),
		"left join": plain(func(s amounts) amounts {
			odd, even := s.Split(func(_ string, v int64) bool { return v%2 == 1 })
			return odd.LeftJoin(even, "first", stream.Within(20*ms).Grace(2*ms), func(l int64, _ *int64) (int64, error) { return l, nil })
		}),
	} {
		trials(t, name, 12, func(tr *trial) {
			chain(tr, tr.topology.From(sides[0]))
			tr.start()
			tr.feed(tr.events(30, 6, 0))
			tr.finish("total")
			expect(tr.T, "dead letters", tr.d.DeadLetters(), "[]")
			if want := sumOf(tr.d, "between"); want == 0 || sumOf(tr.d, "numbers") != want {
				tr.Errorf("the windows add up to %d, and their input to %d", sumOf(tr.d, "numbers"), want)
			}
		})
	}
}

func sumOf(d *streamtest.Driver, topic string) (sum int64) {
	for _, r := range d.Read(stream.NewTopic(topic, serde.Bytes, serde.Int64)) {
		sum += r.Value
	}
	return sum
}

// A task that opens halfway through its due results must not report their time yet.
func TestCrashWhileWindowsClose(t *testing.T) {
	for commits := range 12 {
		d := drive(t, strict, 1, func(s text) {
			counts := s.Window(stream.Tumbling(10 * ms).Final()).Count("first")
			countTens(unwindowed(counts, "again").Map(func(string, int64) (string, error) { return "", nil }).Repartition("moved", 0))
		})
		d.Limit(1, 0)
		feedAt(t, d, "a=@1 b=@1 c=@1 d=@1")
		for range commits {
			d.Crash(0)
		}
		d.Crash(streamtest.BeforeLocalWrite)
		feedAt(t, d, "e=@50")
		expect(t, "results", written(d, numbers)+dead(d), "a=1 b=1 c=1 d=1")
	}
}

// Steps that emit at the seal must pass time on while records keep coming.
func TestTimePassesUpdatesUnderLoad(t *testing.T) {
	read, readAtFirstResult := 0, 0
	d := drive(t, strict, 1, func(s text) {
		counts := s.Peek(func(textRecord) { read++ }).Count("first").Stream()
		updates := counts.Window(stream.Tumbling(ms)).Count("second").Stream()
		updates.Window(stream.Tumbling(ms).Final()).Count("third").Stream().
			Peek(func(processor.Record[stream.Windowed[stream.Windowed[string]], int64]) {
				if readAtFirstResult == 0 {
					readAtFirstResult = read
				}
			})
	})
	d.Limit(1000, 1<<20)
	for i := range 300 {
		sendAt(d, input, fmt.Sprintf("%d=@%[1]d", i))
	}
	noError(t, d.Drain())
	if readAtFirstResult == 0 || readAtFirstResult > 150 {
		t.Errorf("the first window closed after %d of 300 records", readAtFirstResult)
	}
}

func TestEmptyInputsStallNothing(t *testing.T) {
	for name, build := range map[string]func(a, b text){
		"partitions":    func(a, _ text) { countTens(a.MapKey("moved", sameKey)) },
		"two hops":      func(a, _ text) { countTens(a.Repartition("one", 5).Repartition("two", 2)) },
		"input":         func(a, b text) { countTens(a.Merge(b)) },
		"rekeyed input": func(a, b text) { countTens(a.Merge(b.Repartition("moved", 0))) },
		"other input":   func(a, b text) { countTens(a.Repartition("moved", 0).Merge(b)) },
	} {
		trials(t, name, 12, func(tr *trial) {
			build(tr.topology.From(input), tr.topology.From(second))
			tr.start()
			sendAt(tr.d, input, "a=@1 a=@2 a=@15 a=@20")
			tr.feed(nil)
			expect(tr.T, "results", writtenAt(tr.d, numbers), "a=2@9 a=1@19")
		})
	}
}

func TestLateStaysLate(t *testing.T) {
	for name, build := range map[string]func(text){
		"logged":        func(s text) { countTens(s) },
		"local":         func(s text) { countTens(s, store.Local()) },
		"combined":      func(s text) { countTens(s.MapKey("moved", sameKey)) },
		"repartitioned": func(s text) { countTens(s.Repartition("moved", 0)) },
	} {
		for _, point := range crashPoints {
			t.Run(fmt.Sprint(name, point), func(t *testing.T) {
				d := drive(t, strict, 1, build)
				feedAt(t, d, "a=1@1 a=2@10")
				d.Crash(point)
				feedAt(t, d, "a=3@9")
				d.Crash(point)
				noError(t, d.Advance(processor.EventTime, 10*ms))
				expect(t, "results", writtenAt(d, numbers), "a=1@9 a=1@19")
				expect(t, "dead letters", dead(d), "a=3")
			})
		}
	}
}

func TestUnusableTimestamps(t *testing.T) {
	for stamp, want := range map[string]string{"9000000000000": "MaxFuture", "-1": "WithTime"} {
		build := func(a, b text) { countTens(a.Merge(b)) }
		d := driveTwo(t, strict, 1, second, build)
		sendAt(d, input, "a=bad@"+stamp)
		expectError(t, d.Drain(), want, `"in" partition 0 offset 0`)

		// Nor may the record hold up its own input while the other runs ahead.
		d = driveTwo(t, lenient, 1, second, build)
		d.Crash(streamtest.LoseState)
		sendAt(d, second, "a=@3 a=@10")
		feedAt(t, d, "a=@1 a=bad@"+stamp+" a=@2")
		expect(t, "results", writtenAt(d, numbers), "a=3@9")
		expect(t, "dead letters", dead(d), "a=bad")
	}
}

func TestWithTime(t *testing.T) {
	topology := stream.NewTopology()
	countTens(topology.From(input.WithTime(func(_, v string) time.Time {
		n, err := strconv.ParseInt(v, 10, 64)
		if err != nil {
			panic(err)
		}
		return time.UnixMilli(n)
	})))
	d := streamtest.New(t, topology, lenient, 1)
	feedAt(t, d, "a=1@500 a=x@1 a=-5@1 a=9000000000000@1 a=2@-1 a=10@1 a=3@900")
	expect(t, "results", writtenAt(d, numbers), "a=2@9")
	expect(t, "dead letters", dead(d), "a=x a=-5 a=9000000000000 a=3")
}

func TestCloseIdleAfter(t *testing.T) {
	for _, moved := range []bool{false, true} {
		for after, want := range map[time.Duration]string{0: "", time.Minute: "a=1@9"} {
			d := drive(t, stream.Config{CloseIdleAfter: after}, 2, func(s text) {
				if moved {
					s = s.Repartition("moved", 0)
				}
				countTens(s)
			})
			feedAt(t, d, "a=@1")
			noError(t, d.Advance(processor.WallTime, 59*time.Second))
			expect(t, "too soon", writtenAt(d, numbers), "")
			noError(t, d.Advance(processor.WallTime, time.Second))
			expect(t, "results", writtenAt(d, numbers), want)
		}
	}

	topology := stream.NewTopology()
	countTens(topology.From(input), store.Local())
	_, err := stream.NewApp(topology, stream.Config{Name: "app", Brokers: []string{"unused"}, CloseIdleAfter: time.Minute})
	expectError(t, err, "CloseIdleAfter", "local store")
}

func TestTimedStepsAreChecked(t *testing.T) {
	topology := stream.NewTopology()
	s := topology.From(input)
	s.Window(stream.Windows{}).Count("a")
	s.Window(stream.Hopping(ms, 2*ms)).Count("b")
	s.Window(stream.Tumbling(ms).Grace(-ms)).Count("c", store.TTL(ms))
	sessions := s.Window(stream.Sessions(ms)).Aggregate("d", func(a, _ string) (string, error) { return a, nil }, nil)
	sessions.Stream().Lookup(sessions, "e", withRow)
	s.LeftJoin(s, "f", stream.Within(time.Microsecond), withRow)
	s.Distinct("g", 0)
	s.Process("h", func() misspelt { return misspelt{} })
	_, err := topology.Describe()
	expectError(t, err, "not made by", "times the advance", "the grace -1ms", "can't have a TTL", "merge function", "one of windows", "LeftJoin f", `"g"`, "OnTimer")
}

type misspelt struct {
	processor.Func[string, string, string]
}

func (misspelt) OnTimer(*textScope, time.Time) error { return nil }

// An idle task with nothing to release may yet get a record that is within its grace.
func TestIdleWriterLeavesRoomForItsGrace(t *testing.T) {
	d := driveTwo(t, strict, 1, second, func(a, b text) {
		joined := a.LeftJoin(b, "j", stream.Within(time.Second).Grace(time.Minute), withRow)
		countTens(joined.Repartition("moved", 0))
	})
	d.Send(second, "a", "r", d.Now().Add(-ms))
	d.Send(input, "a", "l", d.Now())
	noError(t, d.Drain())
	d.Send(input, "b", "l", d.Now().Add(-30*time.Second))
	noError(t, d.Advance(processor.EventTime, time.Hour))
	expect(t, "results", written(d, numbers), "b=1 a=1")
	expect(t, "dead letters", dead(d), "")
}

package stream_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

const megabyte = 1_000_000

func panicOnBad(v string) {
	if strings.Contains(v, "BAD") {
		panic(errBad)
	}
}

// flood emits 40 MB for a bad value.
func flood(_, v string, emit func(string)) error {
	if !strings.Contains(v, "BAD") {
		emit(v)
		return nil
	}
	big := strings.Repeat("x", megabyte)
	for range 40 {
		emit(big)
	}
	return nil
}

// failures are steps that fail for a value that contains "BAD", and pass others on.
var failures = map[string]struct {
	add         func(text) text
	step, cause string
}{
	"error": {func(s text) text { return s.Map(failOn("BAD")) }, "Map at dsl_errors_test.go:", "bad value"},
	"panic": {func(s text) text {
		return s.Filter(func(_, v string) bool { panicOnBad(v); return true })
	}, "Filter at dsl_errors_test.go:", "panic: bad value"},
	"panic in Peek": {func(s text) text { return s.Peek(func(r textRecord) { panicOnBad(r.Value) }) }, "Peek at", "panic: bad value"},
	"error after an emit": {func(s text) text {
		return s.FlatMap(func(k, v string, emit func(string)) error {
			emit(v)
			_, err := failOn("BAD")(k, v)
			return err
		})
	}, "FlatMap at", "bad value"},
	"panic that an earlier step recovers": {func(s text) text {
		return process(s, "shield", func(c *textScope, r textRecord) error {
			defer func() { _ = recover() }()
			c.Emit(r.Value)
			return nil
		}).Filter(func(_, v string) bool { panicOnBad(v); return true })
	}, "", "panicked"},
	"oversize output": {func(s text) text {
		return s.Map(func(_, v string) (string, error) {
			return strings.Replace(v, "BAD", strings.Repeat("x", 2*megabyte), 1), nil
		})
	}, "write out", "max.message.bytes"},
	"too much output": {func(s text) text { return s.FlatMap(flood) }, "write out", "more than 32 MiB"},
}

func TestFailedRecordLeavesNoTrace(t *testing.T) {
	for name, f := range failures {
		build := func(s text) {
			s.To(second)
			s.Count("n").To(numbers)
			f.add(history(s)).To(output)
		}
		check := func(t *testing.T, failure *processor.Error) {
			t.Helper()
			expectError(t, failure, `topic "in" partition 0 offset 1: `+f.step, f.cause)
			expect(t, "record", string(failure.Key)+"="+string(failure.Value), "a=BAD")
		}
		t.Run(name+" stops the app", func(t *testing.T) {
			d := drive(t, strict, 1, build)
			send(d, "a=1 a=BAD a=2")
			for range 2 { // a second run gets no further
				failure, ok := errors.AsType[*processor.Error](d.Drain())
				if !ok {
					t.Fatal("Drain returned no *processor.Error")
				}
				check(t, failure)
			}
			expect(t, "results", []string{written(d, second), written(d, numbers), written(d, output), dead(d)}, "[a=1 a=1 a=1 ]")
		})
		t.Run(name+" is set aside", func(t *testing.T) {
			d := drive(t, lenient, 1, build)
			feed(t, d, "a=1 a=BAD a=2")
			expect(t, "results", []string{written(d, second), written(d, numbers), written(d, output), dead(d)}, "[a=1 a=2 a=2 a=1 a=12 a=BAD]")
			check(t, &d.DeadLetters()[0])
		})
	}
}

// A record that was set aside must not reach a local store when the input is replayed.
func TestReplayLeavesFailedRecordsOut(t *testing.T) {
	for name, f := range failures {
		t.Run(name, func(t *testing.T) {
			d := drive(t, lenient, 1, func(s text) { f.add(history(s, store.Local())).To(output) })
			d.Crash(streamtest.LoseState)
			if f.step == "Peek at" { // a replay skips Peek, so its failure can't be set aside
				send(d, "a=1 a=BAD")
				expectError(t, d.Drain(), "offset 1", f.cause)
				expect(t, "dead letters", dead(d), "")
				return
			}
			feed(t, d, "a=1 a=BAD")
			feed(t, d, "a=2")
			expect(t, "output", written(d, output), "a=1 a=12")
			expect(t, "dead letters", dead(d), "a=BAD")
		})
	}
}

func TestDeadLetterHoldsTheRecordAsItWasRead(t *testing.T) {
	topology := stream.NewTopology()
	topology.From(numbers).To(stream.NewTopic("out", serde.String, serde.Int64))
	d := streamtest.New(t, topology, lenient, 2)
	sent := []rawRecord{
		{Key: []byte{0xff}, Value: []byte("short"), Time: noon, Headers: []processor.Header{{Key: "h", Value: []byte("v")}, {Key: "null"}}},
		{Key: []byte{}, Value: []byte{}, Time: noon},
		{Value: make([]byte, 8), Time: time.Now().Add(2 * time.Hour)},
	}
	for _, r := range sent {
		r.Source.Partition = 1
		d.SendRaw("numbers", r)
	}
	d.Crash(streamtest.BeforeCommit)
	d.Crash(streamtest.CommitUnknown)
	feed(t, d, "")
	if len(d.DeadLetters()) != len(sent) {
		t.Fatalf("dead letters: %q", dead(d))
	}
	for i, got := range d.DeadLetters() {
		expectError(t, got.Err, []string{"decode value", "decode value", "Config.MaxFuture"}[i])
		want := processor.Error{
			Topic: "numbers", Partition: 1, Offset: int64(i),
			Key: sent[i].Key, Value: sent[i].Value, Headers: sent[i].Headers, Time: got.Time, Step: got.Step, Err: got.Err,
		}
		if !reflect.DeepEqual(got, want) || got.Time.UnixMilli() != sent[i].Time.UnixMilli() {
			t.Errorf("got %#v, want %#v", got, want)
		}
	}
}

func TestRefusalLeavesOtherEffectsStanding(t *testing.T) {
	d := drive(t, strict, 1, func(s text) { s.Count("n"); s.To(output) })
	feed(t, d, "∅=x a=∅")
	expect(t, "output", written(d, output), "∅=x a=∅")
	expectError(t, &d.DeadLetters()[0], "offset 0: Count n", "no key")
	expectError(t, &d.DeadLetters()[1], "offset 1: Count n", "tombstone")
}

func TestRefusedRecordThatThenFailsIsOneDeadLetter(t *testing.T) {
	d := drive(t, lenient, 1, func(s text) { s.Count("n"); s.Map(failOn("BAD")) })
	feed(t, d, "∅=BAD")
	if letters := d.DeadLetters(); len(letters) != 1 || !errors.Is(&letters[0], errBad) {
		t.Errorf("dead letters: %v", letters)
	}
}

func TestAccumulatorChangedInPlaceIsPutBack(t *testing.T) {
	tally := func(m map[string]int, v string) (map[string]int, error) {
		if m == nil {
			m = map[string]int{}
		}
		m[v]++
		return m, map[string]error{"own": errBad}[v]
	}
	merge := func(a, b map[string]int) map[string]int {
		for k, n := range b {
			a[k] += n
		}
		return a
	}
	for name, key := range map[string]func(text) text{
		"in the store":    func(s text) text { return s },
		"while combining": func(s text) text { return s.MapKey("m", strings.ToLower) },
	} {
		t.Run(name, func(t *testing.T) {
			d := drive(t, lenient, 1, func(s text) {
				formatted(key(s).Aggregate("n", tally, merge)).To(output)
				s.Map(failOn("later"))
			})
			feed(t, d, "a=x a=later b=own")
			feed(t, d, "a=own a=y a=later")
			expect(t, "table", latest(d.Read(output)), "map[a:map[x:1 y:1]]")
			expect(t, "dead letters", dead(d), "a=later b=own a=own a=later")
		})
	}
}

func TestOversizeStateIsTracedToItsRecord(t *testing.T) {
	big := strings.Repeat("x", 600_000)
	d := drive(t, lenient, 1, func(s text) {
		s.Reduce("n", concat).Stream().Map(func(_, v string) (int64, error) { return int64(len(v)), nil }).To(numbers)
	})
	feed(t, d, "a="+big+" a="+big+" a=x")
	expect(t, "sizes", latest(d.Read(numbers)), "map[a:600001]")
	expect(t, "dead letters", len(d.DeadLetters()), "1")
	expectError(t, &d.DeadLetters()[0], "offset 1", "test-n-changelog", "max.message.bytes")
}

func TestFailureAfterATableStopsTheApp(t *testing.T) {
	d := drive(t, lenient, 1, func(s text) { s.Reduce("n", concat).Stream().Map(failOn("BAD")).To(output) })
	feed(t, d, "a=B")
	send(d, "b=x a=A a=D")
	expectError(t, d.Drain(), `topic "in" partition 0 offsets 1 to 3`, "Map at", "bad value")
	expect(t, "results", []string{written(d, output), dead(d)}, "[a=B ]")
}

func TestStoreThatIsNotListedStopsTheApp(t *testing.T) {
	stray := store.New("stray", serde.String, serde.String)
	d := drive(t, lenient, 1, func(s text) {
		process(s, "p", func(c *textScope, r textRecord) error { stray.Put(c, r.Key, r.Value); return nil })
	})
	send(d, "a=1")
	expectError(t, d.Drain(), `"stray"`, "does not list it")
	expect(t, "dead letters", dead(d), "")
}

func TestTransientErrors(t *testing.T) {
	for name, c := range map[string]struct {
		before func(text) text
		out    string
	}{
		"without state": {func(s text) text { return s }, "a=1 a=2 a=3"},
		"after a store": {func(s text) text { return history(s) }, "a=1 a=12 a=123"},
		"after a table": {func(s text) text { return s.Reduce("n", concat).Stream() }, "a=123"},
	} {
		t.Run(name, func(t *testing.T) {
			outage := 1000 // attempts
			d := drive(t, lenient, 1, func(s text) {
				c.before(s).Map(func(_, v string) (string, error) {
					if strings.Contains(v, "2") && outage > 0 {
						outage--
						return "", processor.Transient(errBad)
					}
					return v, nil
				}).To(output)
			})
			send(d, "a=1 a=2 a=3")
			if err := d.Drain(); !processor.IsTransient(err) || !errors.Is(err, errBad) {
				t.Errorf("Drain did not give up on a lasting failure: it returned %v", err)
			}
			outage = 5
			feed(t, d, "")
			expect(t, "output", written(d, output), c.out)
			expect(t, "dead letters", dead(d), "")
		})
	}
}

func TestDeadLetterPolicy(t *testing.T) {
	for name, c := range map[string]struct {
		policy stream.DeadLetters
		stop   string
	}{
		"Accept chooses": {stream.DeadLetters{Accept: func(e *processor.Error) bool { return string(e.Key) != "c" }}, "offset 2"},
		"Accept panics":  {stream.DeadLetters{Accept: func(*processor.Error) bool { panic("no") }}, "offset 0"},
		// The second failure has the epoch redone, and the first must not count twice.
		"MaxPerMinute": {stream.DeadLetters{Accept: stream.AcceptAll, MaxPerMinute: 2}, "offset 2"},
	} {
		t.Run(name, func(t *testing.T) {
			d := drive(t, stream.Config{DeadLetters: c.policy}, 1, func(s text) {
				history(s.Map(failOn("early"))).Map(failOn("late"))
			})
			send(d, "a=early b=late c=early")
			expectError(t, d.Drain(), c.stop, "bad value")
		})
	}
}

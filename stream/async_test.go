package stream_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

type mapper = func(k, v string) (string, error)

// A mapping is Map, or the Async that must behave like it.
type mapping = func(s text, name string, f mapper) text

func viaMap(s text, _ string, f mapper) text { return s.Map(f) }

func viaAsync(s text, name string, f mapper) text {
	return s.Async(name, 3, func(_ context.Context, k, v string) (string, error) { return f(k, v) })
}

func shout(_, v string) (string, error) {
	switch {
	case strings.HasPrefix(v, "x"):
		return "", errBad
	case strings.HasPrefix(v, "s"):
		return "", stream.Skip
	case strings.HasPrefix(v, "d"):
		return "", stream.Delete
	case strings.HasPrefix(v, "p"):
		panic("in a call")
	}
	return strings.ToUpper(v), nil
}

// Whatever is before, beside or after it, and through failures and crashes.
func TestAsyncGivesWhatMapGives(t *testing.T) {
	for name, build := range map[string]func(text, mapping) text{
		"alone": func(s text, call mapping) text { return call(s, "call", shout) },
		"between steps that fail": func(s text, call mapping) text {
			return history(call(s.Map(failOn("a")), "call", shout).DropTombstones()).Map(failOn("BB"))
		},
		"several calls for a record": func(s text, call mapping) text {
			return call(s.FlatMap(commaSeparated), "call", shout)
		},
		"beside a branch with state": func(s text, call mapping) text {
			slow, quick := s.FlatMap(commaSeparated).Split(func(_, v string) bool { return v != "a" && v != "b" })
			return history(call(slow, "call", shout).Merge(quick).DropTombstones())
		},
		"beside another": func(s text, call mapping) text { return call(s, "one", shout).Merge(call(s, "two", failOn("c"))) },
		"after a refusal": func(s text, call mapping) text {
			return call(s.GroupBy("by-value", byValue), "call", shout)
		},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(20) {
				rng := rand.New(rand.NewPCG(seed, 1))
				var records []string
				for range 40 {
					values := []string{"a", "b", "c", "e", "x", "s", "d", "p", null, "b,c", "c,x,e", "a,e"}
					records = append(records, []string{"k", "l", "m"}[rng.IntN(3)]+"="+values[rng.IntN(len(values))])
				}
				outcome := func(call mapping, crashes int) string {
					d := drive(t, lenient, 1, func(in text) { build(in, call).To(output) })
					d.Limit(1<<rng.IntN(14), 1<<20)
					for range crashes {
						d.Crash(streamtest.CrashPoint(rng.IntN(5)))
					}
					feed(t, d, strings.Join(records, " "))
					return written(d, output) + "; dead: " + dead(d)
				}
				expect(t, fmt.Sprint("seed ", seed), outcome(viaAsync, 6), outcome(viaMap, 0))
			}
		})
	}
}

func TestAsyncAfterStateGoesThroughATopic(t *testing.T) {
	topology := stream.NewTopology()
	viaAsync(viaAsync(history(topology.From(input)), "first", shout), "second", failOn("!")).To(output)
	described, err := topology.Describe()
	if err != nil || !strings.Contains(described, "<app>-first-repartition") || !strings.Contains(described, "<app>-second-repartition") {
		t.Errorf("Describe: %v\n%s", err, described)
	}
	d := streamtest.New(t, topology, strict, 1)
	feed(t, d, "k=a k=b l=c")
	expect(t, "output", written(d, output), "k=A k=AB l=C")
}

func TestFailedCallStopsTheAppAtItsRecord(t *testing.T) {
	d := drive(t, strict, 1, func(in text) { viaAsync(in, "call", shout).To(output) })
	send(d, "k=a k=x k=b")
	expectError(t, d.Drain(), "offset 1", "Async call", errBad.Error())
	expect(t, "output", written(d, output), "k=A")
}

func TestTransientFailuresAroundAsync(t *testing.T) {
	flaky := func(on string, times int) mapper {
		return func(_, v string) (string, error) {
			if v == on && times > 0 {
				times--
				return "", processor.Transient(errBad)
			}
			return v, nil
		}
	}
	var calls []string
	inCall := flaky("c", 2*100) // more than one Drain will try
	d := drive(t, lenient, 1, func(in text) {
		called := viaAsync(in.Map(flaky("b", 3)), "call", func(k, v string) (string, error) {
			calls = append(calls, v)
			return inCall(k, v)
		})
		called.Map(flaky("a", 3)).To(output)
	})
	send(d, "k=a k=b k=c k=d")
	for range 2 {
		expectError(t, d.Drain(), "offset 2", errBad.Error())
	}
	feed(t, d, "")
	expect(t, "output", written(d, output)+dead(d), "k=a k=b k=c k=d")
	expect(t, "the first calls", calls[:3], "[a b c]")
}

func TestIdempotencyKeys(t *testing.T) {
	keys := map[string][]string{}
	d := drive(t, strict, 1, func(in text) {
		parts := in.FlatMap(commaSeparated)
		for _, step := range []string{"one", "two"} {
			parts.Async(step, 2, func(ctx context.Context, _, v string) (string, error) {
				keys[step+v] = append(keys[step+v], stream.IdempotencyKey(ctx))
				return v, nil
			}).To(output)
		}
	})
	d.Crash(streamtest.BeforeCommit)
	feed(t, d, "k=a,b k=c")
	distinct := map[string]bool{}
	for call, got := range keys {
		if distinct[got[0]] = true; len(got) != 2 || got[0] != got[1] {
			t.Errorf("call %s had the keys %q, want one key twice", call, got)
		}
	}
	expect(t, "distinct keys", len(distinct), "6")
	// Services keep them, so no release may change them: the SHA-256 of "1 one test in 0 0 1".
	expect(t, "a key", keys["oneb"][0], "d84862afdf4cd06bfeec01cabc6744ae")
	expect(t, "outside a call", stream.IdempotencyKey(t.Context()), "")
}

// The step that lends a value changes it again before the calls and the branch have their turn.
func TestAsyncKeepsItsOwnCopies(t *testing.T) {
	d := drive(t, strict, 1, func(in text) {
		reused := make([]string, 1)
		lent := in.FlatMap(func(_, v string, emit func([]string)) error {
			reused[0] = v
			emit(reused)
			return nil
		})
		first := func(_ string, v []string) (string, error) { return v[0], nil }
		called := lent.Async("call", 4, func(_ context.Context, _ string, v []string) ([]string, error) { return v, nil })
		called.Map(first).Merge(lent.Map(first)).To(output)
	})
	feed(t, d, "k=a k=b")
	expect(t, "output", written(d, output), "k=a k=a k=b k=b")
}

// Reading ahead must neither move time nor pass a table's rows.
func TestAsyncKeepsItsPlaceInTime(t *testing.T) {
	topology := stream.NewTopology()
	rates := topology.From(second).Table("rates")
	priced := viaAsync(topology.From(input), "call", shout).Lookup(rates, "priced", func(v string, rate *string) (string, error) { return v + *rate, nil })
	sums := priced.Window(stream.Tumbling(time.Minute).Final()).Reduce("sums", concat)
	sums.Stream().MapKey("unwindow", func(w stream.Windowed[string]) string { return w.Key }).To(output)
	d := streamtest.New(t, topology, strict, 1)
	for i, v := range []string{"a", "b", "c"} {
		d.Send(input, "k", v, noon.Add(time.Duration(i)*time.Minute+time.Second))
		d.Send(second, "k", fmt.Sprint(i), noon.Add(time.Duration(i)*time.Minute))
	}
	feed(t, d, "")
	expect(t, "output", written(d, output)+dead(d), "k=A0 k=B1")
}

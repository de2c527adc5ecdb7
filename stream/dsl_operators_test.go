package stream_test

import (
	"fmt"
	"reflect"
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

func isX(_, v string) bool { return v == "x" }

func bracket(_, v string) (string, error) { return "<" + v + ">", nil }

func formatted[V any](table stream.Table[string, V]) text {
	return table.Stream().Map(func(_ string, v V) (string, error) { return fmt.Sprint(v), nil })
}

func appendValue(all []string, v string) ([]string, error) { return append(all, v), nil }

func appendAll(a, b []string) []string { return append(a, b...) }

func TestOperatorsOnNullAndEmpty(t *testing.T) {
	const records = "a=x a=y =x b= ∅=x c=∅"
	for name, c := range map[string]struct {
		step      func(text) text
		out, dead string
	}{
		"copy":           {step: func(s text) text { return s }, out: records},
		"Repartition":    {step: func(s text) text { return s.Repartition("r", 1) }, out: records},
		"Peek":           {step: func(s text) text { return s.Peek(func(textRecord) {}) }, out: records},
		"Filter":         {step: func(s text) text { return s.Filter(isX) }, out: "a=x =x ∅=x c=∅"},
		"Split yes":      {step: func(s text) text { yes, _ := s.Split(isX); return yes }, out: "a=x =x ∅=x c=∅"},
		"Split no":       {step: func(s text) text { _, no := s.Split(isX); return no }, out: "a=y b= c=∅"},
		"Split, Merge":   {step: func(s text) text { yes, no := s.Split(isX); return yes.Merge(no) }, out: records + " c=∅"},
		"DropTombstones": {step: text.DropTombstones, out: "a=x a=y =x b= ∅=x"},
		"Map":            {step: func(s text) text { return s.Map(bracket) }, out: "a=<x> a=<y> =<x> b=<> ∅=<x> c=∅"},
		"Map, Skip, Delete": {step: func(s text) text {
			return s.Map(func(_, v string) (string, error) {
				return "kept", map[string]error{"x": fmt.Errorf("wrapped: %w", stream.Skip), "y": stream.Delete}[v]
			})
		}, out: "a=∅ b=kept c=∅"},
		"FlatMap": {step: func(s text) text {
			return s.FlatMap(func(_, v string, emit func(string)) error {
				for range map[string]int{"y": 2, "": 1}[v] {
					emit(v)
				}
				return nil
			})
		}, out: "a=y a=y b= c=∅"},
		"MapKey": {
			step: func(s text) text { return s.MapKey("m", func(k string) string { return k + "2" }) },
			out:  "a2=x a2=y 2=x b2= ∅=x c2=∅",
		},
		"GroupBy": {step: func(s text) text { return s.GroupBy("g", byValue) }, out: "x=x y=y x=x = x=x", dead: "c=∅"},
		"Count":   {step: func(s text) text { return formatted(s.Count("n")) }, out: "a=2 =1 b=1", dead: "∅=x c=∅"},
		"Reduce":  {step: func(s text) text { return s.Reduce("n", concat).Stream() }, out: "a=xy =x b=", dead: "∅=x c=∅"},
		"Aggregate": {
			step: func(s text) text { return formatted(s.Aggregate("n", appendValue, nil)) },
			out:  "a=[x y] =[x] b=[]", dead: "∅=x c=∅",
		},
		"GroupBy, Count": {
			step: func(s text) text { return formatted(s.GroupBy("g", byValue).Count("n")) },
			out:  "x=3 y=1 =1", dead: "c=∅",
		},
		"MapKey, Reduce": {
			step: func(s text) text { return s.MapKey("m", strings.ToUpper).Reduce("n", concat).Stream() },
			out:  "A=xy =x B=", dead: "∅=x c=∅",
		},
		"Count of a table": {
			step: func(s text) text { return formatted(formatted(s.Count("n")).GroupBy("g", byValue).Count("m")) },
			out:  "2=1 1=2", dead: "∅=x c=∅",
		},
		"Process, Forward": {step: func(s text) text {
			return process(s, "p", func(c *textScope, r textRecord) error { c.Forward(r); return nil })
		}, out: records},
		"Process, Emit": {step: func(s text) text {
			return process(s, "p", func(c *textScope, r textRecord) error { c.Emit(strconv.FormatBool(r.Tombstone)); return nil })
		}, out: "a=false a=false =false b=false ∅=false c=true"},
	} {
		t.Run(name, func(t *testing.T) {
			d := drive(t, strict, 1, func(s text) { c.step(s).To(output) })
			feed(t, d, records)
			expect(t, "output", written(d, output), c.out)
			expect(t, "dead letters", dead(d), c.dead)
		})
	}
}

func TestHeadersAndTimeSurviveEveryStep(t *testing.T) {
	headers := []processor.Header{{Key: "trace", Value: []byte("1")}, {Key: "null"}, {Key: "", Value: []byte{}}, {Key: "trace", Value: []byte("2")}}
	var seen []textRecord
	d := drive(t, strict, 2, func(s text) {
		s = s.Peek(func(r textRecord) { seen = append(seen, r) })
		s = s.Filter(isX).Map(bracket).FlatMap(commaSeparated)
		s = history(s.MapKey("m", strings.ToUpper).GroupBy("g", byValue)).Repartition("r", 3)
		s.To(output)
		s.Into("rows", sink[string]{"db"})
	})
	d.SendRaw("in", rawRecord{Value: []byte("x"), Time: noon, Headers: headers, Source: processor.Position{Partition: 1}})
	feed(t, d, "")
	for place, got := range map[string][]textRecord{"Peek": seen, "To": d.Read(output), "Into": d.Sunk[string, string]("rows")} {
		if len(got) != 1 || !reflect.DeepEqual(got[0].Headers, headers) || !got[0].Time.Equal(noon) {
			t.Fatalf("%s got %+v", place, got)
		}
	}
	expect(t, "source", seen[0].Source, `topic "in" partition 1 offset 0`)
}

func TestForwardReplacesKeyTimeAndHeaders(t *testing.T) {
	d := drive(t, lenient, 1, func(s text) {
		process(s, "p", func(c *textScope, r textRecord) error {
			at := map[string]time.Time{"later": noon.Add(time.Hour), "ancient": time.Unix(-1, 0)}[r.Value]
			c.Forward(textRecord{Key: "new", Value: r.Value, Time: at, Headers: []processor.Header{{Key: "h"}}})
			return nil
		}).To(output)
	})
	feed(t, d, "a=same a=ancient a=later")
	var got []string
	for _, r := range d.Read(output) {
		got = append(got, fmt.Sprint(r.Key, " ", r.Time.Sub(noon), r.Headers))
	}
	expect(t, "output", got, "[new 0s [{h []}] new 1h0m0s [{h []}]]")
	expect(t, "dead letters", dead(d), "a=ancient")
}

func TestMergeGoesByEventTime(t *testing.T) {
	topology := stream.NewTopology()
	timed := second.WithTime(func(_, v string) time.Time {
		seconds, err := strconv.Atoi(v)
		if err != nil {
			panic(err)
		}
		return noon.Add(time.Duration(seconds) * time.Second)
	})
	topology.From(input).Merge(topology.From(timed)).To(output)
	d := streamtest.New(t, topology, lenient, 1)
	for _, n := range []int{1, 3, 6} {
		d.Send(input, "a", strconv.Itoa(n), noon.Add(time.Duration(n)*time.Second))
	}
	for _, v := range []string{"2", "none", "3", "4000000000", "5"} {
		d.Send(second, "b", v, noon)
	}
	feed(t, d, "")
	// Whatever the order around a record of the far future, it must not be passed on.
	expect(t, "first results", show(d.Read(output)[:4]), "a=1 b=2 a=3 b=3")
	expect(t, "results", len(d.Read(output)), "6")
	expect(t, "dead letters", dead(d), "b=none b=4000000000")
}

func TestKeysLandWhereJavaPutsThem(t *testing.T) {
	hashes := map[string]int32{"21": -973932308, "abc": 479470107, "foobar": -790332482, "a-little-bit-long-string": -985981536}
	repartitioned := map[string]int32{}
	d := drive(t, strict, 7, func(s text) {
		s.GroupBy("g", byValue).Repartition("r", 5).Peek(func(r textRecord) { repartitioned[r.Key] = r.Source.Partition }).To(output)
	})
	for key := range hashes {
		feed(t, d, "k="+key)
	}
	expect(t, "results", len(d.Read(output)), "4")
	for _, r := range d.Read(output) {
		hash := hashes[r.Key] & 0x7fffffff
		expect(t, r.Key, []int32{repartitioned[r.Key], r.Source.Partition}, fmt.Sprint([]int32{hash % 5, hash % 7}))
	}
}

func byLength(key []byte, _ int32) int32 { return int32(len(key)) }

func TestOtherPlacements(t *testing.T) {
	d := drive(t, strict, 3, func(s text) { s.To(output.WithPartitioner(byLength)) })
	d.SendRaw("in", rawRecord{Value: []byte("2"), Source: processor.Position{Partition: 2}})
	feed(t, d, "a=1 bb=2 =0")
	expect(t, "results", len(d.Read(output)), "4")
	for _, r := range d.Read(output) {
		expect(t, "partition of "+r.Key, r.Source.Partition, r.Value)
	}
	send(d, "long=x")
	expectError(t, d.Drain(), "partition 4 of 3")
}

// Equal keys of two inputs must reach one store, or the app must say that they can't.
func TestInputsWhoseKeysWouldNotMeet(t *testing.T) {
	for name, c := range map[string]struct{ read, sent stream.Topic[string, string] }{
		"undeclared partitioner": {second, second.WithPartitioner(byLength)},
		"declared partitioner":   {second.WithPartitioner(byLength), second.WithPartitioner(byLength)},
		"other key codec":        {stream.NewTopic("second", serde.JSON[string](), serde.String), stream.NewTopic("second", serde.JSON[string](), serde.String)},
	} {
		t.Run(name, func(t *testing.T) {
			topology := stream.NewTopology()
			topology.From(input).Merge(topology.From(c.read)).Count("n").To(numbers)
			if _, err := topology.Describe(); err != nil {
				expectError(t, err, `"second"`)
				return
			}
			d := streamtest.New(t, topology, lenient, 4)
			for _, key := range []string{"a", "b", "c", "d"} {
				d.Send(input, key, "", noon)
				d.Send(c.sent, key, "", noon)
			}
			if err := d.Drain(); err != nil {
				expectError(t, err, "Repartition")
				return
			}
			expect(t, "counts", latest(d.Read(numbers)), "map[a:2 b:2 c:2 d:2]")
		})
	}
}

func TestCombiningShrinksTheRepartition(t *testing.T) {
	lists := stream.NewTopic("lists", serde.String, serde.JSON[[]string]())
	internal := stream.NewTopic("test-g-n-repartition", serde.String, serde.Bytes)
	for name, c := range map[string]struct {
		aggregate func(text)
		moved     string
	}{
		"Count":                   {func(s text) { s.Count("n") }, "2"},
		"Reduce":                  {func(s text) { s.Reduce("n", concat) }, "2"},
		"Aggregate":               {func(s text) { s.Aggregate("n", appendValue, appendAll).To(lists) }, "2"},
		"Aggregate without merge": {func(s text) { s.Aggregate("n", appendValue, nil).To(lists) }, "200"},
	} {
		t.Run(name, func(t *testing.T) {
			d := drive(t, strict, 1, func(s text) { c.aggregate(s.GroupBy("g", byValue)) })
			feed(t, d, strings.Repeat("k=x k=y ", 100))
			expect(t, "records repartitioned", len(d.Read(internal)), c.moved)
			if strings.HasPrefix(name, "Aggregate") {
				expect(t, "values of x", len(latest(d.Read(lists))["x"]), "100")
			}
		})
	}
}

func TestTableEmitsAKeyOnceAnEpoch(t *testing.T) {
	d := drive(t, strict, 1, func(s text) { s.Count("n").To(numbers) })
	d.Send(input, "a", "", noon.Add(time.Minute))
	feed(t, d, "a= b=")
	d.Limit(1, 0)
	feed(t, d, "a= a=")
	expect(t, "updates", written(d, numbers), "a=2 b=1 a=3 a=4")
	expect(t, "time of the last", d.Read(numbers)[3].Time.Sub(noon), "1m0s")
}

func TestProcessReadsATable(t *testing.T) {
	topology := stream.NewTopology()
	counts := topology.From(second).Count("n").Store()
	process(topology.From(input), "lookup", func(c *textScope, r textRecord) error {
		if r.Tombstone {
			counts.Delete(c, r.Key)
		}
		n, ok := counts.Get(c, r.Key)
		c.Emit(orNull(n, !ok))
		return nil
	}, counts).To(output)
	d := streamtest.New(t, topology, lenient, 3)
	d.Send(second, "a", "", noon.Add(-time.Second))
	feed(t, d, "a= b=")
	expect(t, "output", latest(d.Read(output)), "map[a:1 b:∅]")
	send(d, "a=∅")
	expectError(t, d.Drain(), `"n"`, "can only be read")
}

func TestProcessRangesOverCacheAndBackend(t *testing.T) {
	rows := store.New("rows", serde.String, serde.String)
	d := drive(t, strict, 1, func(s text) {
		process(s, "p", func(c *textScope, r textRecord) error {
			switch {
			case r.Tombstone:
				rows.Delete(c, r.Key)
			case r.Value != "take":
				rows.Put(c, r.Key, r.Value)
			default:
				for k, v := range rows.Range(c, nil, &r.Key) {
					c.Forward(textRecord{Key: k, Value: v})
					rows.Delete(c, k)
				}
			}
			return nil
		}, rows).To(output)
	})
	d.Crash(streamtest.LoseState)
	feed(t, d, "d=1 b= a=1 =1 e=1")
	feed(t, d, "c=2 a=∅ d=2 e=take z=take")
	expect(t, "output", written(d, output), "=1 b= c=2 d=2 e=1")
}

func TestEachOpeningHasItsOwnProcessor(t *testing.T) {
	d := drive(t, strict, 1, func(s text) {
		s.Process("p", func() processor.Func[string, string, int64] {
			var n int64
			return func(c *processor.Context[string, int64], _ textRecord) error { n++; c.Emit(n); return nil }
		}).To(numbers)
	})
	d.Crash(streamtest.CommitUnknown)
	feed(t, d, "a= a=")
	feed(t, d, "a=")
	expect(t, "output", written(d, numbers), "a=1 a=2 a=1")
}

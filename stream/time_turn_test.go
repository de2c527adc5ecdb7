package stream_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

// The driver runs one writer to its end before the next begins, which is the
// worst lag there can be. The model takes the records as they would come live.
func TestJoinTombstonesKeepTheirPlaceThroughRepartition(t *testing.T) {
	fold := func(k string) string { return string('a' + (k[0]-'a')%2) }
	eachJoin(t, 20, func(tr *trial, m *joinModel) {
		const spread = 8 // so that no two partitions have a time in common
		m.reach, m.grace = [2]int64{m.reach[0] * spread, m.reach[1] * spread}, m.grace*spread
		moves := [2]int{tr.IntN(3), 1 + tr.IntN(2)}
		var streams [2]amounts
		for side := range streams {
			streams[side] = tr.topology.From(sides[side])
			if moves[side] == 2 {
				streams[side] = streams[side].Repartition(fmt.Sprint("first", side), 0)
			}
			if moves[side] > 0 {
				streams[side] = streams[side].MapKey(fmt.Sprint("fold", side), fold)
			}
		}
		m.declare(streams[0], streams[1], []int{0, 700}[tr.IntN(2)])
		tr.start()

		type turned struct {
			event
			turn int64
		}
		var live []turned
		// Records are out of order by more than the grace, but none is late.
		disorder := m.grace + max(min(m.reach[0], m.reach[1])-spread, 0)
		events, latest := tr.events(80, 6, disorder/spread), map[int64]int64{}
		for i := range events {
			e := &events[i]
			e.side = tr.IntN(2)
			source := int64(e.side)*4 + int64(e.partition(tr.partitions))
			if e.at = e.at%1e9*spread + source; tr.IntN(5) == 0 {
				e.value = 0
			}
			latest[source] = max(latest[source], e.at)
			if live = append(live, turned{*e, latest[source]}); moves[e.side] > 0 {
				live[i].key = fold(e.key)
			}
		}
		slices.SortStableFunc(live, func(a, b turned) int { return cmp.Compare(a.turn, b.turn) })
		for _, e := range live {
			m.settle(func(event) int64 { return e.turn })
			m.add(e.event, 0)
		}
		tr.feed(events)
		tr.finish("pairs")
		m.settle(endOfTime)
		m.check(tr)
		expect(tr.T, "dead letters", tr.d.DeadLetters(), "[]")
	})
}

// lagging returns a driver whose right side is rekeyed to "a", and a key for
// each of its two writers. The first runs to its end before the second begins.
func lagging(t *testing.T, c stream.Config, join func(a, b text)) (d *streamtest.Driver, fast, slow string) {
	t.Helper()
	var keys [2]string
	for k := range strings.SplitSeq("abcdefgh", "") {
		keys[second.Partition([]byte(k), 2)] = k
	}
	return driveTwo(t, c, 2, second, func(a, b text) {
		join(a, b.MapKey("all", func(string) string { return "a" }))
	}), keys[0], keys[1]
}

func TestJoinTombstoneAndLaggingWriter(t *testing.T) {
	within := func(a, b text) { a.LeftJoin(b, "j", stream.Within(150*ms), withRow).To(output) }
	for name, c := range map[string]struct{ left, fast, slow, want string }{
		"it overtakes no partner":      {"a=l@0 a=∅@100", "=far@200", "=r@1", "a=lr@1 a=∅@100"},
		"no partner overtakes it":      {"a=l@120", "=far@400", "=r@1 =∅@100", "a=l-@120"},
		"nor a row of its own side":    {"a=l@120", "=∅@100", "=r@1", "a=l-@120"},
		"a writer's order stands":      {"a=l@120", "=far@400", "=gone@90 =∅@80 =back@70", "a=lback@120"},
		"a row that comes back stands": {"a=l@0 a=∅@100 a=m@101", "=far@400", "=r@1", "a=lr@1 a=∅@100 a=mr@101"},
		"a row's wait ends on time":    {"a=l@0", "=far@200 =r@150", "=far@400", "a=l-@0 a=lr@150"},
	} {
		t.Run(name, func(t *testing.T) {
			d, fast, slow := lagging(t, strict, within)
			sendAt(d, second, strings.ReplaceAll(c.fast, "=", fast+"=")+" "+strings.ReplaceAll(c.slow, "=", slow+"="))
			sendAt(d, input, c.left)
			noError(t, d.Advance(processor.EventTime, time.Hour))
			expect(t, "results", writtenAt(d, output), c.want)
		})
	}
}

func TestJoinEndsTheWaitOfManyRowsOnTime(t *testing.T) {
	for _, rows := range []int{3, 70} { // pages, which are handled in one go or not
		d, fast, _ := lagging(t, strict, func(a, b text) {
			a.LeftJoin(b, "j", stream.Within(150*ms), func(l string, r *string) (string, error) { return withRow(l[:1], r) }).To(output)
		})
		sendAt(d, second, fast+"=far@200 "+fast+"=r@150")
		sendAt(d, input, strings.Repeat("a=l"+strings.Repeat(".", 2100)+"@0 ", rows))
		noError(t, d.Advance(processor.EventTime, time.Hour))
		expectSame(t, "results", strings.Fields(written(d, output)), strings.Fields(strings.Repeat("a=l- a=lr ", rows)))
	}
}

// The window's result has a turn long past the left record's span.
func TestJoinWaitsForAPartnerThatAnEarlierStepHoldsBack(t *testing.T) {
	d := driveTwo(t, strict, 1, second, func(a, b text) {
		leftJoined(a, unwindowed(b.Window(stream.Tumbling(100*ms).Final()).Reduce("w", concat), "plain"))
	})
	sendAt(d, second, "a=r@1 b=far@400")
	sendAt(d, input, "a=l@98")
	noError(t, d.Advance(processor.EventTime, time.Hour))
	expect(t, "results", written(d, output), "a=lr")
}

// A step with state gives a lagging writer's records the turn of the fastest.
func TestJoinTombstoneAfterStateDropsARowThatStillWaits(t *testing.T) {
	d, fast, slow := lagging(t, strict, func(a, b text) {
		b.Distinct("once", ms).LeftJoin(a, "j", stream.Within(150*ms), withRow).To(output)
	})
	sendAt(d, second, fast+"=∅@400 "+slow+"=l@1 "+slow+"=∅@2")
	noError(t, d.Advance(processor.EventTime, time.Hour))
	expect(t, "results", written(d, output), "a=∅ a=∅")
}

func TestJoinKeepsFewCopiesOfARecordWhosePartsWait(t *testing.T) {
	const parts = 1000
	d := drive(t, strict, 1, func(in text) { // a task does not wait for what it writes itself, so its join must
		in.FlatMap(commaSeparated).LeftJoin(in.MapKey("other", strings.ToUpper), "j", stream.Within(5*ms), withRow).To(output)
	})
	d.Limit(1, 1<<20)
	whole := strings.Repeat("0123456789,", parts-1) + "0123456789"
	sendAt(d, input, "a="+whole+"@2")
	noError(t, d.Advance(processor.EventTime, time.Hour))
	expect(t, "results", len(d.Read(output)), fmt.Sprint(parts))
	logged := 0
	for _, r := range d.Read(stream.NewTopic("test-j-agenda-changelog", serde.String, serde.String)) {
		logged += len(r.Value)
	}
	if logged < 2*len(whole) || logged > 2<<20 {
		t.Errorf("a record of %d bytes waited as %d", len(whole), logged)
	}
}

func TestJoinHoldsRecordsOnlyIfTheirOrderMatters(t *testing.T) {
	span, both := stream.Within(0), func(l, r string) (string, error) { return l + r, nil }
	for name, c := range map[string]struct {
		join  func(l, r text) text
		holds bool
	}{
		"no tombstones": {func(l, r text) text { return l.Join(r, "j", span, both) }, false},
		"made anew":     {func(l, r text) text { return l.Join(r.Map(failOn("!")), "j", span, both) }, true},
		"merged in": {func(l, r text) text {
			return l.Merge(l.Map(failOn("!")).FlatMap(func(string, string, func(string)) error { return nil })).Join(r, "j", span, both)
		}, true},
		"a left join": {func(l, r text) text { return l.LeftJoin(r, "j", span, withRow) }, true},
		"another join follows": {func(l, r text) text {
			pairs := l.Join(r, "j", span, both)
			pairs.LeftJoin(l, "next", span, withRow)
			return pairs
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			d := drive(t, strict, 1, func(in text) {
				c.join(in.DropTombstones().FlatMap(commaSeparated), in.GroupBy("a", func(_, _ string) string { return "a" })).To(output)
			})
			d.Limit(1, 1<<20)
			noError(t, d.Drain())
			feedAt(t, d, "a=x@1 a=y@2 a=z@3")
			expect(t, "results", written(d, output), "a=xx a=yy a=zz")
			agenda := d.Read(stream.NewTopic("test-j-agenda-changelog", serde.String, serde.String))
			expect(t, "held", slices.ContainsFunc(agenda, func(r textRecord) bool { return strings.Contains(r.Value, "z") }), fmt.Sprint(c.holds))
		})
	}
}

func TestRecordWhosePartsAreLateHasFewDeadLetters(t *testing.T) {
	d := driveTwo(t, strict, 1, second, func(a, b text) { leftJoined(a.FlatMap(commaSeparated), b) })
	whole := strings.Repeat("0123456789,", 1000)
	feedAt(t, d, "a=l@100 a="+whole+"@1 a=next@2")
	letters := d.DeadLetters()
	if n := len(letters); n < 2 || n*len(whole) > 2<<20 || string(letters[0].Value) != whole || string(letters[n-1].Value) != "next" {
		t.Errorf("%d dead letters: %.100s", n, dead(d))
	}
}

func joinUnlessBad(l string, r *string) (string, error) {
	if l == "bad" || r != nil && *r == "bad" {
		return "", errBad
	}
	return withRow(l, r)
}

func TestJoinNamesARecordThatFailsAfterWaiting(t *testing.T) {
	for name, c := range map[string]stream.Config{"stop": strict, "set aside": lenient} {
		t.Run(name, func(t *testing.T) {
			d, fast, slow := lagging(t, c, func(a, b text) {
				lower := a.Map(func(_, v string) (string, error) { return strings.ToLower(v), nil })
				lower.LeftJoin(b, "j", stream.Within(150*ms), joinUnlessBad).To(output)
			})
			sendAt(d, second, fast+"=far@900 "+slow+"=r@1")
			large := strings.Repeat(".", 300<<10)
			sendAt(d, input, "a=L@2")
			d.SendRaw("in", rawRecord{
				Key: []byte("a"), Value: []byte("BAD"), Time: time.UnixMilli(3), Source: processor.Position{Partition: input.Partition([]byte("a"), 2)},
				Headers: []processor.Header{{Key: "h", Value: []byte(large)}},
			})
			sendAt(d, input, "a=M@4")
			failure, stopped := errors.AsType[*processor.Error](d.Drain())
			if letters := d.DeadLetters(); !stopped && len(letters) == 1 {
				failure = &letters[0]
				expect(t, "results", written(d, output), "a=lr a=mr")
			}
			if failure == nil || stopped != (name == "stop") {
				t.Fatalf("stopped: %v; dead letters: %s", stopped, dead(d))
			}
			expect(t, "failure", fmt.Sprintf("%s %d %s %v", failure.Topic, failure.Offset, failure.Value, string(failure.Headers[0].Value) == large), "in 1 BAD true")
		})
	}
}

func TestJoinNamesARecordThatFailsWithOneOfManyPartners(t *testing.T) {
	d := drive(t, strict, 1, func(in text) {
		l, r := in.Split(func(_, v string) bool { return v[0] != 'r' })
		l.LeftJoin(r.MapKey("same", sameKey), "j", stream.Within(5*ms), joinUnlessBad).To(output)
	})
	sendAt(d, input, strings.Repeat("a=r"+strings.Repeat(".", 2100)+"@1 ", 70)+"a=bad@2 b=l@3")
	if failure, ok := errors.AsType[*processor.Error](d.Drain()); !ok || failure.Position != (processor.Position{Topic: "in", Offset: 70}) {
		t.Errorf("the failure is %v", failure)
	}
}

func TestJoinTombstoneOutlivesAnOverdueRowThatFails(t *testing.T) {
	d := driveTwo(t, lenient, 1, second, func(a, b text) { a.LeftJoin(b, "j", stream.Within(5*ms), joinUnlessBad).To(output) })
	feedAt(t, d, "a=bad@0 a=ok@4 a=∅@7")
	noError(t, d.Advance(processor.EventTime, time.Hour))
	expect(t, "results", written(d, output), "a=∅")
	expect(t, "dead letters", dead(d), "a=bad")
}

// Each row fills a page, so a record has too many for one go.
func TestJoinOfAHotKeyMatchesModel(t *testing.T) {
	eachJoin(t, 3, func(tr *trial, m *joinModel) {
		m.reach = [2]int64{400, 300}
		m.declare(tr.topology.From(sides[0]), tr.topology.From(sides[1]), 2100)
		tr.start()
		dense := tr.IntN(2)
		events := tr.events(300, 1, 5)
		for i := range events {
			if events[i].side = dense; i > 100 && tr.IntN(30) == 0 {
				events[i].side = 1 - dense
			}
		}
		events[90].value, events[90].at, events[280].value = 0, events[0].at+m.reach[dense]+50, 0
		now := int64(0)
		for _, e := range aligned(events, events[0].partition(tr.partitions), tr.partitions) {
			m.add(e, now)
			now = max(now, e.at)
			m.settle(func(event) int64 { return now })
		}
		tr.feed(events)
		tr.finish("pairs")
		m.settle(endOfTime)
		m.check(tr)
	})
}

func TestJoinResultsOfOneRecordMayPassTheLimitOfAnEpoch(t *testing.T) {
	d := driveTwo(t, strict, 1, second, func(a, b text) {
		a.Join(b, "j", stream.Within(5*ms), func(l, r string) (string, error) { return r + l, nil }).To(output)
	})
	const partners = 70
	for i := range partners {
		sendAt(d, second, fmt.Sprintf("a=%02d@1", i))
	}
	for _, at := range []streamtest.CrashPoint{0, 0, streamtest.LoseState, 0, streamtest.BeforeCommit, streamtest.CommitUnknown} {
		d.Crash(at)
	}
	feedAt(t, d, "a="+strings.Repeat(".", 500<<10)+"@2")
	results := d.Read(output)
	expect(t, "results", len(results), fmt.Sprint(partners))
	for i, r := range results {
		expect(t, "partner", r.Value[:2], fmt.Sprintf("%02d", i))
	}
}

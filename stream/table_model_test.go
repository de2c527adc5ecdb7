package stream_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

type rows = map[string]int64

// formula is a table, and how to work its rows out from all that has been fed.
type formula struct {
	table stream.Table[string, int64]
	text  string
	rows  func(fed []event) rows
}

// formulas grows a random graph of tables, any of which may feed any later one.
type formulas struct {
	*trial
	all       []formula
	throttled bool
}

func amountTopic(name string) stream.Topic[string, int64] {
	return stream.NewTopic(name, serde.String, serde.Int64)
}

func (fs *formulas) name() string { return fmt.Sprint("t", len(fs.all)) }

func (fs *formulas) add(table stream.Table[string, int64], text string, rows func([]event) rows) {
	table.To(amountTopic(fs.name()))
	fs.all = append(fs.all, formula{table, fs.name() + "=" + text, rows})
}

func (tr *trial) cadence() []store.Option {
	if tr.IntN(3) == 0 {
		return []store.Option{store.EveryUpdate()}
	}
	return nil
}

func (fs *formulas) source(side int) {
	s, options, versioned := fs.topology.From(sides[side]), fs.cadence(), fs.IntN(4) == 0
	if fs.IntN(3) == 0 {
		s = s.MapKey("moved-"+fs.name(), sameKey)
	}
	if versioned {
		options = append(options, store.History(time.Minute))
	}
	fs.add(s.Table(fs.name(), options...), fmt.Sprint("table", len(options)), func(fed []event) rows {
		own, all := slices.DeleteFunc(slices.Clone(fed), func(e event) bool { return e.side != side }), rows{}
		for _, e := range own {
			if all[e.key] = e.value; versioned {
				all[e.key] = versions(own).at(e.key, 1<<60).value
			}
		}
		return withoutZeros(all)
	})
}

func withoutZeros(all rows) rows {
	maps.DeleteFunc(all, func(_ string, v int64) bool { return v == 0 })
	return all
}

// blend depends on both values and their order. Zero stands for no row, in and out.
func blend(l, r int64, needs [2]bool) int64 {
	if needs[0] && l == 0 || needs[1] && r == 0 || (l+r)%11 == 0 {
		return 0
	}
	return 1 + (3*l+5*r)%(1<<40)
}

func orSkip(v int64) (int64, error) {
	if v == 0 {
		return 0, stream.Skip
	}
	return v, nil
}

func orZero(v *int64) int64 { return *cmp.Or(v, new(int64)) }

func letter(n int64) string { return string(rune('a' + n)) }

func (fs *formulas) grow(kind string) {
	a, b := fs.IntN(len(fs.all)), fs.IntN(len(fs.all))
	l, r, needs, spread := fs.all[a], fs.all[b], [2]bool{fs.heads(), fs.heads()}, 1+fs.Int64N(5)
	text := fmt.Sprintf("%s(t%d, t%d)", kind, a, b)
	each := func(f func(k string, l int64, right rows) int64) func([]event) rows {
		return func(fed []event) rows {
			all, right := l.rows(fed), r.rows(fed)
			for k := range right {
				if kind == "join" {
					all[k] += 0
				}
			}
			for k, v := range all {
				all[k] = f(k, v, right)
			}
			return withoutZeros(all)
		}
	}
	switch kind {
	case "filter":
		fs.add(l.table.Filter(func(_ string, v int64) bool { return v%2 == 1 }), text, each(func(_ string, v int64, _ rows) int64 { return v * (v % 2) }))
	case "map":
		f := func(k string, v int64, _ rows) int64 { return blend(int64(k[0]), v, needs) }
		fs.add(l.table.Map(func(k string, v int64) (int64, error) { return orSkip(f(k, v, nil)) }), text, each(f))
	case "throttle":
		fs.throttled = true
		fs.add(l.table.Throttle(fs.name(), time.Duration(4*spread)*ms), text, l.rows)
	case "join":
		fs.add(l.table.Join(r.table, fs.name(), func(l, r *int64) (int64, error) { return orSkip(blend(orZero(l), orZero(r), needs)) }),
			text, each(func(k string, v int64, right rows) int64 { return blend(v, right[k], needs) }))
	case "foreign":
		by := func(_ string, v int64) (string, bool) { return letter(v % spread), v%7 != 0 }
		fs.add(l.table.JoinForeign(r.table, fs.name(), by, func(l int64, r *int64) (int64, error) { return orSkip(blend(l, orZero(r), needs)) }, fs.cadence()...),
			text, each(func(k string, v int64, right rows) int64 {
				if to, ok := by(k, v); ok {
					return blend(v, right[to], needs)
				}
				return blend(v, 0, needs)
			}))
	case "regroup":
		by := func(_ string, v int64) string { return letter(v % spread) }
		fs.add(l.table.Regroup(fs.name(), by, func(sum, v int64) (int64, error) { return sum + v, nil }, func(sum, v int64) (int64, error) {
			if sum == v {
				return 0, stream.Delete
			}
			return sum - v, nil
		}, fs.cadence()...), text, func(fed []event) rows {
			sums := rows{}
			for k, v := range l.rows(fed) {
				sums[by(k, v)] += v
			}
			return sums
		})
	}
}

func (fs *formulas) check(what string, fed []event, got func(name string) rows) {
	fs.Helper()
	var graph []string
	for i, f := range fs.all {
		graph = append(graph, f.text)
		if !fs.Failed() {
			expect(fs.T, what+" of the last of "+strings.Join(graph, " "), got(fmt.Sprint("t", i)), fmt.Sprint(f.rows(fed)))
		}
	}
}

// Whatever is built of tables, its updates and lookups in it come to the rows of the model.
func TestTablesMatchModel(t *testing.T) {
	kinds := strings.Fields("filter map throttle join foreign regroup")
	for _, kind := range kinds {
		trials(t, "ending in "+kind, 6, func(tr *trial) {
			fs := &formulas{trial: tr}
			fs.source(0)
			fs.source(1)
			for range tr.IntN(4) {
				fs.grow(kinds[tr.IntN(len(kinds))])
			}
			fs.grow(kind)
			probes := tr.topology.From(amountTopic("probes"))
			for i, f := range fs.all {
				probes.Lookup(f.table, fmt.Sprint("probe", i), func(_ int64, row *int64) (int64, error) { return orSkip(orZero(row)) }).To(amountTopic(fmt.Sprint("found-t", i)))
			}
			tr.start()
			updates := func(name string) rows { return compacted(tr.d, amountTopic(name)) }

			keys, fed := []int{2, 5, 50}[tr.IntN(3)], []event(nil)
			for events := range slices.Chunk(tr.tombstones(tr.events(60+2*keys, keys, 10), 6), 30) {
				tr.feed(events)
				if fed = append(fed, events...); !fs.throttled {
					fs.check("updates", fed, updates)
				}
			}
			for range fs.all { // a throttle may release what another, in a later stage, then holds
				tr.finish()
				if !fs.throttled {
					break
				}
			}
			fs.check("final updates", fed, updates)

			for i := range max(int64(keys), 5) {
				tr.d.Send(amountTopic("probes"), letter(i), 1, noon.Add(24*time.Hour))
			}
			tr.feed(nil)
			fs.check("lookups", fed, func(name string) rows { return updates("found-" + name) })
			expect(tr.T, "dead letters", tr.d.DeadLetters(), "[]")
		})
	}
}

// Rows move among a few foreign keys, so that pages fill and empty. Once all are
// deleted, neither side has state left.
func TestForeignJoinLeavesNoState(t *testing.T) {
	trials(t, "churn", 6, func(tr *trial) {
		fs := &formulas{trial: tr}
		fs.source(0)
		fs.source(1)
		fs.grow("foreign")
		tr.start()
		fed := tr.tombstones(tr.events(500, 150, 0), 5)
		for events := range slices.Chunk(fed, 125) {
			tr.feed(events)
		}
		fs.check("updates", fed, func(name string) rows { return compacted(tr.d, amountTopic(name)) })
		var deletes []event
		for i := range int64(300) {
			deletes = append(deletes, event{side: int(i % 2), key: letter(i / 2), at: fed[len(fed)-1].at + 1})
		}
		tr.feed(deletes)
		expectEmpty(tr.T, tr.d, "t2-replicas", "t2-subscribers")
		expect(tr.T, "links, pages and results", len(stored(tr.d, "t2-links"))+len(stored(tr.d, "t2-referrers"))+len(stored(tr.d, "t2")), "0")
	})
}

// A total is that of the windows' last updates, and no copy of a closed window is kept.
func TestRegroupOfWindows(t *testing.T) {
	for name, w := range map[string]stream.Windows{"hopping": stream.Hopping(10*ms, 5*ms), "sliding": stream.Sliding(8 * ms), "sessions": stream.Sessions(4 * ms)} {
		trials(t, name, 3, func(tr *trial) {
			w := w.Grace(6 * ms)
			windows := tr.topology.From(sides[0]).Window(w).Reduce("windows", plus, tr.cadence()...)
			if tr.heads() {
				windows = windows.Throttle("slow", 7*ms)
			}
			all := stream.NewTopic("windows", stream.WindowedCodec(serde.String, w), serde.Int64)
			windows.To(all)
			windows.Regroup("totals", func(k stream.Windowed[string], _ int64) string { return k.Key },
				func(sum, v int64) (int64, error) { return sum + v, nil }, func(sum, v int64) (int64, error) { return sum - v, nil }).To(numbers)
			tr.start()
			for events := range slices.Chunk(tr.events(60, 2, 12), 6) {
				tr.feed(events)
			}
			tr.finish("totals-sent")
			last, want := map[stream.Windowed[string]]int64{}, rows{}
			for _, r := range tr.d.Read(all) {
				want[r.Key.Key] += r.Value - last[r.Key]
				last[r.Key] = r.Value
			}
			expect(tr.T, "totals", compacted(tr.d, numbers), fmt.Sprint(want))
		})
	}
}

// The model holds the first update of a key and every one that follows, up to the delay.
func TestThrottleMatchesModel(t *testing.T) {
	trials(t, "every update", 18, func(tr *trial) {
		delay := tr.Int64N(20)
		tr.topology.From(sides[0]).Table("rows", store.EveryUpdate()).Throttle("slow", time.Duration(delay)*ms).To(numbers)
		tr.start()
		type held struct {
			due  int64
			last event
		}
		waiting, now := map[string]held{}, map[int32]int64{}
		var want []event
		release := func() {
			maps.DeleteFunc(waiting, func(_ string, h held) bool {
				due := h.due <= now[h.last.partition(tr.partitions)]
				if due {
					want = append(want, h.last)
				}
				return due
			})
		}
		for events := range slices.Chunk(tr.tombstones(tr.events(90, 4, 15), 6), 30) {
			for i := range events {
				events[i].side = 0
				e := events[i]
				h, ok := waiting[e.key]
				if !ok {
					h.due = e.at + delay
				}
				waiting[e.key] = held{h.due, e}
				now[e.partition(tr.partitions)] = max(now[e.partition(tr.partitions)], e.at)
				release()
			}
			tr.feed(events)
			var got []event
			for _, r := range tr.d.Read(numbers) {
				got = append(got, event{key: r.Key, at: r.Time.UnixMilli(), value: r.Value})
			}
			expectSame(tr.T, "updates", got, want)
		}
		tr.finish("slow")
	})
}

// Each record gives the updates that it would if it had an epoch to itself.
func TestEveryUpdateIsAnEpochForEachRecord(t *testing.T) {
	count := func(w stream.Windows) func(amounts, ...store.Option) amounts {
		return func(s amounts, options ...store.Option) amounts {
			return s.Window(w.Grace(5*ms)).Count("t", options...).Stream().MapKey("named", func(k stream.Windowed[string]) string {
				return fmt.Sprintf("%s[%d,%d]", k.Key, k.Start.UnixMilli(), k.End.UnixMilli())
			})
		}
	}
	for name, build := range map[string]func(amounts, ...store.Option) amounts{
		"table":   func(s amounts, options ...store.Option) amounts { return s.Table("t", options...).Stream() },
		"reduce":  func(s amounts, options ...store.Option) amounts { return s.Reduce("t", plus, options...).Stream() },
		"hopping": count(stream.Hopping(10*ms, 4*ms)), "sliding": count(stream.Sliding(8 * ms)), "sessions": count(stream.Sessions(4 * ms)),
	} {
		trials(t, name, 4, func(tr *trial) {
			events, moved := tr.events(50, 3, 5), tr.heads()
			run := func(topology *stream.Topology, s amounts, epoch int, options ...store.Option) []string {
				build(s, options...).To(numbers)
				tr.d = streamtest.New(tr, topology, strict, 1)
				tr.d.Limit(epoch, 0)
				tr.feed(events)
				return strings.Fields(writtenAt(tr.d, numbers))
			}
			plain, s := stream.NewTopology(), tr.topology.From(sides[0])
			if moved {
				s = s.MapKey("moved", sameKey)
			}
			expectSame(tr.T, "updates", run(tr.topology, s, 1<<20, store.EveryUpdate()), run(plain, plain.From(sides[0]), 1))
		})
	}
}

package cache_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/serde"
)

// counts is a rig with a table of counts beside its own.
type counts struct {
	*rig
	table   *cache.Table[int64]
	counter *cache.Counter
}

func (c *counts) reopen() {
	c.rig.reopen()
	c.table = cache.NewTable(c.set, "n", serde.Int64, &c.disk, &c.disk)
	c.counter = cache.NewCounter(c.table)
}

func (c *counts) seal() (flushed map[string]cache.Item[int64]) {
	flushed = map[string]cache.Item[int64]{}
	err := c.table.Flush(func(key, _ []byte, item *cache.Item[int64]) error {
		flushed[string(key)] = *item
		return nil
	})
	if err != nil {
		c.Fatal(err)
	}
	c.rig.seal()
	return flushed
}

func TestCounterMatchesAModel(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c, random := &counts{rig: newRig(t)}, rand.New(rand.NewPCG(seed, 0))
			c.reopen()
			all, open := map[string]cache.Item[int64]{}, map[string]cache.Item[int64]{}
			for range 300 {
				c.set.SetCareful(random.IntN(5) == 0)
				allBefore, openBefore := maps.Clone(all), maps.Clone(open)
				for range random.IntN(1 + 20*int(seed)) {
					key := randomKey(random) + strings.Repeat("-", random.IntN(2)*30)
					want, has := all[key]
					switch random.IntN(10 + 50*int(seed)) {
					case 0:
						if got, ok := c.table.Get([]byte(key)); got != want || ok != has {
							t.Fatalf("%q is %v (%t), want %v", key, got, ok, want)
						}
					case 1:
						got := map[string]cache.Item[int64]{}
						c.table.Range(nil, nil, func(key []byte, item cache.Item[int64]) bool {
							got[string(key)] = item
							return true
						})
						if !maps.Equal(got, all) {
							t.Fatalf("Range gave %v, want %v", got, all)
						}
					case 2:
						if _, changed := open[key]; c.table.Changed() != (len(open) > 0) || c.table.Unflushed([]byte(key)) != changed {
							t.Fatalf("wrong about whether %q has changed, among %v", key, open)
						}
					default:
						amount, time := random.Int64N(5), random.Int64N(1000)
						c.counter.Add([]byte(key), amount, time)
						all[key] = cache.Item[int64]{Value: want.Value + amount, Time: max(want.Time, time)}
						open[key] = all[key]
					}
				}
				if c.set.Careful() && random.IntN(2) == 0 {
					if all, open = allBefore, openBefore; !c.set.Undo() {
						t.Fatal("a careful Undo left a trace")
					}
				} else if err := c.set.Keep(); err != nil {
					t.Fatal(err)
				}
				switch random.IntN(12) {
				case 0, 1, 2:
					if got := c.seal(); !maps.Equal(got, open) {
						t.Fatalf("flushed %v, want %v", got, open)
					}
					clear(open)
					if c.settle(len(c.sealed)); random.IntN(10) == 0 {
						c.reopen()
					}
				case 3, 4:
					c.set.Trim(0)
				}
			}
		})
	}
}

func TestQueuedAdditionIsATrace(t *testing.T) {
	c := &counts{rig: newRig(t)}
	c.reopen()
	if c.counter.Add([]byte("a"), 1, 0); c.set.Undo() {
		t.Error("Undo vouches for a record whose addition is still to come")
	}
	if c.set.Changed() == 0 {
		t.Error("the epoch seems to have nothing to log")
	}
}

// readLog is a backend that notes the keys asked for.
type readLog struct {
	*disk
	keys []string
}

func (r *readLog) Get(key []byte, visit func(*wire.Record)) error {
	r.keys = append(r.keys, string(key))
	return r.disk.Get(key, visit)
}

func TestCounterReadsEachKeyOnceAndInOrder(t *testing.T) {
	const keys = 34_000 // more than wait for one seal
	backend := &readLog{disk: &disk{records: map[string]wire.Record{"7": {Value: []byte{0, 0, 0, 0, 0, 0, 0, 5}}}}}
	table := cache.NewTable(&cache.Set{}, "n", serde.Int64, backend, backend)
	counter := cache.NewCounter(table)
	for n := range 2 * keys {
		counter.Add(fmt.Append(nil, n%keys), 1, 0)
	}
	early := len(backend.keys)
	if err := table.FlushAll(); err != nil {
		t.Fatal(err)
	}
	if early == 0 || len(backend.keys) != keys || !slices.IsSorted(backend.keys[:early]) || !slices.IsSorted(backend.keys[early:]) {
		t.Errorf("%d reads before the flush and %d in all, want %d in two sorted runs", early, len(backend.keys), keys)
	}
	if got, _ := table.Get([]byte("7")); got.Value != 7 {
		t.Errorf("5 and two more are %d", got.Value)
	}
}

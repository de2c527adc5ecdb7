package cache_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/serde"
)

const maxChange = 100

var errTooLarge = errors.New("too large")

// disk is a backend, and a log whose epochs reach it only when they settle.
type disk struct {
	records map[string]wire.Record
	open    []wire.Record
	sealed  [][]wire.Record
	reads   int
	err     error
}

func (d *disk) Empty() bool { return len(d.records) == 0 }

func (d *disk) Get(key []byte, visit func(*wire.Record)) error {
	d.reads++
	if r, ok := d.records[string(key)]; ok {
		visit(&r)
	}
	return d.err
}

func (d *disk) Scan(from, to []byte, limit int, visit func(*wire.Record)) error {
	keys := within(d.records, string(from), to)
	for _, key := range keys[:min(limit, len(keys))] {
		visit(new(d.records[key]))
	}
	return d.err
}

func (d *disk) Check(size int) error { return map[bool]error{true: errTooLarge}[size > maxChange] }

func (d *disk) Append(time int64, key, value []byte) {
	d.open = append(d.open, wire.Record{Time: time, Key: bytes.Clone(key), Value: bytes.Clone(value)})
}

func within[V any](m map[string]V, from string, to []byte) (keys []string) {
	for k := range m {
		if k >= from && (to == nil || k < string(to)) {
			keys = append(keys, k)
		}
	}
	slices.Sort(keys)
	return keys
}

// rig is a table of values that can be changed in place.
type rig struct {
	*testing.T
	disk
	set   *cache.Set
	table *cache.Table[[]byte]
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, records: map[string]wire.Record{}}
	r.reopen()
	return r
}

func (r *rig) reopen() {
	r.set = &cache.Set{}
	r.table = cache.NewTable(r.set, "s", serde.Bytes, &r.disk, &r.disk)
}

func (r *rig) put(key, value string, time int64) {
	r.table.Put([]byte(key), cache.Item[[]byte]{Value: []byte(value), Time: time})
}

func (r *rig) seal() {
	if err := r.table.FlushAll(); err != nil {
		r.Fatal(err)
	}
	r.set.Seal()
	r.sealed, r.open = append(r.sealed, r.open), nil
}

func (r *rig) settle(epochs int) {
	for _, epoch := range r.sealed[:epochs] {
		for _, change := range epoch {
			if r.records[string(change.Key)] = change; change.Value == nil {
				delete(r.records, string(change.Key))
			}
		}
		r.set.Settle()
	}
	r.sealed = r.sealed[epochs:]
}

type model map[string]cache.Item[string]

func (r *rig) check(m model, key string, got cache.Item[[]byte], ok bool) {
	r.Helper()
	if want, has := m[key]; ok != has || string(got.Value) != want.Value || got.Time != want.Time {
		r.Fatalf("%q is %q at %d (%v), want %+v (%v)", key, got.Value, got.Time, ok, want, has)
	}
}

func randomKey(random *rand.Rand) string {
	return strings.NewReplacer("0", "\x00", "9", "").Replace(fmt.Sprint(random.IntN(100)))
}

func scramble(b []byte) {
	for i := range b {
		b[i]++
	}
}

// act does one thing to both the table and the model.
func (r *rig) act(random *rand.Rand, m model, now int64, mayRange bool) {
	key, value := randomKey(random), strings.Repeat("v", random.IntN(4))
	switch op := random.IntN(20); {
	case op < 5:
		got, ok := r.table.Get([]byte(key))
		r.check(m, key, got, ok)
		if ok && op == 0 {
			scramble(got.Value)
			r.table.Put([]byte(key), got)
			m[key] = cache.Item[string]{Value: string(got.Value), Time: got.Time}
		}
	case op < 10:
		r.put(key, value, now)
		m[key] = cache.Item[string]{Value: value, Time: now}
	case op < 15:
		item, existed := r.table.Edit([]byte(key))
		r.check(m, key, *item, existed)
		scramble(item.Value)
		item.Time = now
		m[key] = cache.Item[string]{Value: string(item.Value), Time: now}
	case op < 19:
		r.table.Delete([]byte(key), now)
		delete(m, key)
	case mayRange:
		var to []byte
		if random.IntN(2) == 0 {
			to = []byte(randomKey(random))
		}
		from, stopped := key, false
		r.table.Range([]byte(from), to, func(key []byte, item cache.Item[[]byte]) bool {
			if left := within(m, from, to); len(left) == 0 || left[0] != string(key) {
				r.Fatalf("Range gave %q, with %q left", key, left)
			}
			r.check(m, string(key), item, true)
			from, stopped = string(key)+"\x00", random.IntN(25) == 0
			r.act(random, m, now, false)
			return !stopped
		})
		if left := within(m, from, to); !stopped && len(left) > 0 {
			r.Fatalf("Range left out %q", left)
		}
	}
}

func TestTableMatchesAModel(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, random, m := newRig(t), rand.New(rand.NewPCG(seed, 0)), model{}
			for now := range int64(1200) { // more epochs than an entry's tag can number
				r.set.SetCareful(seed%2 == 1)
				before := maps.Clone(m)
				for range random.IntN(4) {
					r.act(random, m, now, true)
				}
				if r.set.Careful() && random.IntN(3) == 0 {
					if m = before; !r.set.Undo() {
						t.Fatal("a careful Undo left a trace")
					}
				} else if err := r.set.Keep(); err != nil {
					t.Fatal(err)
				}
				if random.IntN(3) == 0 {
					r.seal()
				}
				if random.IntN(8) == 0 {
					r.settle(random.IntN(len(r.sealed) + 1))
				}
				if random.IntN(4) == 0 {
					r.set.Trim(random.IntN(2) * r.set.Bytes() * 9 / 10)
				}
				if now%1000 == 199 {
					r.seal()
					r.settle(len(r.sealed))
					stored := model{}
					for key, record := range r.records {
						stored[key] = cache.Item[string]{Value: string(record.Value), Time: record.Time}
					}
					if !maps.Equal(stored, m) {
						t.Fatalf("the log adds up to %v, want %v", stored, m)
					}
					r.reopen()
				}
			}
		})
	}
}

func TestChangesStayPinnedUntilTheySettle(t *testing.T) {
	r := newRig(t)
	readAll := func() {
		r.set.Trim(0)
		for n := range 300 {
			if _, ok := r.table.Get(fmt.Append(nil, n)); !ok {
				t.Fatalf("key %d is lost", n)
			}
		}
	}
	for n := range 300 {
		r.put(fmt.Sprint(n), "v", 0)
		r.seal()
	}
	if readAll(); r.reads != 0 {
		t.Errorf("%d reads of a backend that holds nothing", r.reads)
	}
	r.settle(300)
	if readAll(); r.reads < 290 {
		t.Errorf("only %d of 300 settled entries were evicted", r.reads)
	}
}

func TestEpochLogsEachKeyOnce(t *testing.T) {
	r := newRig(t)
	r.put("a", "old", 1)
	r.table.Put([]byte("empty"), cache.Item[[]byte]{Time: 2})
	r.table.Delete([]byte("gone"), 3)
	r.put("a", "new", 4)
	r.seal()
	r.seal()
	r.table.Delete([]byte("a"), 5)
	r.seal()
	// The key that never had a value needs no tombstone.
	want := [][]wire.Record{{{Time: 4, Key: []byte("a"), Value: []byte("new")}, {Time: 2, Key: []byte("empty"), Value: []byte{}}}, nil, {{Time: 5, Key: []byte("a")}}}
	if !reflect.DeepEqual(r.sealed, want) {
		t.Errorf("logged %+v", r.sealed)
	}
}

func TestUndo(t *testing.T) {
	r := newRig(t)
	r.set.SetCareful(true)
	r.put("a", strings.Repeat("v", maxChange), 0)
	if err := r.set.Keep(); !errors.Is(err, errTooLarge) || !r.set.Undo() {
		t.Errorf("Keep of a value that can't be logged: %v", err)
	}
	if n := r.set.Changed(); n != 0 {
		t.Errorf("%d bytes of changes are left", n)
	}
	if r.seal(); len(r.sealed[0]) > 0 {
		t.Errorf("logged %+v", r.sealed)
	}

	r.set.SetCareful(false)
	if r.table.Get([]byte("a")); !r.set.Undo() {
		t.Error("a miss left a trace")
	}
	r.put("a", "v", 0)
	r.seal()
	if r.table.Get([]byte("a")); r.set.Undo() {
		t.Error("Undo vouches for a value that may have been changed in place")
	}
}

func TestReadErrorIsAFault(t *testing.T) {
	for name, read := range map[string]func(*cache.Table[[]byte]){
		"Get":   func(table *cache.Table[[]byte]) { table.Get(nil) },
		"Edit":  func(table *cache.Table[[]byte]) { table.Edit(nil) },
		"Range": func(table *cache.Table[[]byte]) { table.Range(nil, nil, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.records["a"], r.err = wire.Record{}, errors.New("disk on fire")
			r.reopen()
			defer func() {
				if fault, ok := recover().(cache.Fault); !ok || !errors.Is(fault, r.err) || !errors.Is(r.set.Err(), r.err) {
					t.Errorf("panic %v, Err %v", fault, r.set.Err())
				}
			}()
			read(r.table)
		})
	}
}

func TestShapeOf(t *testing.T) {
	for typ, want := range map[reflect.Type]cache.Shape{
		reflect.TypeFor[[2]float64]():               cache.Flat,
		reflect.TypeFor[struct{ At time.Time }]():   cache.Flat,
		reflect.TypeFor[struct{ Tags [2]string }](): cache.Immutable,
		reflect.TypeFor[[1]struct{ P *int }]():      cache.Mutable,
		reflect.TypeFor[map[int]int]():              cache.Mutable,
		reflect.TypeFor[error]():                    cache.Mutable,
	} {
		if got := cache.ShapeOf(typ); got != want {
			t.Errorf("%v: got %d, want %d", typ, got, want)
		}
	}
}

package cache

import (
	"fmt"
	"reflect"

	"github.com/penstock-go/penstock/internal/bytemap"
	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/serde"
)

// Item is a value and the event time of its last change.
type Item[V any] struct {
	Value V
	Time  int64
}

// An entry's tag holds these flags, the low byte of the epoch that last
// changed it, and the memory that its value points to.
const (
	present = 1 << iota // the key has a value
	known               // present is right; otherwise the backend must be asked
	dirty               // changed in the open epoch
	used                // read since the last eviction
	born                // had no value when the open epoch began
	silent              // deleted because it expired, which is not passed on

	epochShift  = 6
	epochMask   = 0xff << epochShift
	weightShift = 14
	weightUnit  = 16
	maxWeight   = 1<<(32-weightShift) - 1
)

// Table is the cached part of one store, by encoded key.
type Table[V any] struct {
	// Unsent, unless nil, is given a row that is forgotten before a flush has passed it on.
	Unsent func(key, value []byte, item Item[V]) error
	// Cold says that entries are cheap to read back, and so are evicted first.
	Cold bool

	expiry  *Expiry
	set     *Set
	name    string
	codec   serde.Codec[V]
	shape   Shape
	backend Backend
	log     Log

	entries bytemap.Map[Item[V]]
	changed []bytemap.Index // the dirty entries, in order of first change
	// complete says that every key of the backend is in entries, so a miss
	// needs no read.
	complete bool
	absent   int // about how many entries are known to have no value
	pointees int // sum of the entries' weights, in bytes

	typical     int // encoded size of a value, as last sampled
	untilSample int

	counter counter // nil if there is none
	behind  bool    // it has additions in its queue

	beside  []Store
	warming [][]byte

	traces  map[string]*wire.Trace // of changed entries, by key
	undo    []undoEntry[V]
	scratch []byte
	loading *bytemap.Entry[Item[V]]
	onLoad  func(*wire.Record) // t.loaded, bound once
}

// NewTable adds a table to s. A nil backend makes a buffer that each flush empties.
func NewTable[V any](s *Set, name string, codec serde.Codec[V], backend Backend, log Log) *Table[V] {
	t := &Table[V]{
		set: s, name: name, codec: codec, shape: ShapeOf(reflect.TypeFor[V]()), backend: backend, log: log,
		complete: backend == nil || backend.Empty(), typical: 8,
	}
	t.onLoad = t.loaded
	s.tables = append(s.tables, t)
	return t
}

// Get returns key's item, if it has one.
func (t *Table[V]) Get(key []byte) (Item[V], bool) {
	t.catchUp()
	i, ok := t.entries.Find(key)
	if !ok {
		if t.complete {
			return Item[V]{}, false
		}
		i = t.insert(key)
	}
	return t.read(i)
}

func (t *Table[V]) read(i bytemap.Index) (Item[V], bool) {
	e := t.entries.At(i)
	if e.Tag&known == 0 {
		t.load(i, e)
	}
	e.Tag |= used
	if e.Tag&present == 0 || t.expired(e.Value.Time) {
		return Item[V]{}, false
	}
	if t.shape == Mutable {
		t.touch(i, e) // the caller may change the value in place before its Put
	}
	return e.Value, true
}

// Edit returns key's item for the caller to change at once, and whether it had
// one. If not, it now has a zero one.
func (t *Table[V]) Edit(key []byte) (item *Item[V], existed bool) {
	i := t.insert(key)
	e := t.entries.At(i)
	if e.Tag&known == 0 {
		t.load(i, e)
	}
	existed = e.Tag&present != 0 && !t.expired(e.Value.Time)
	t.change(i, e, len(key))
	if !existed {
		e.Tag |= present
		e.Value = Item[V]{}
	}
	return &e.Value, existed
}

// EditAt is Edit for a change at some event time. The item keeps its latest.
func (t *Table[V]) EditAt(key []byte, time int64) (item *Item[V], existed bool) {
	item, existed = t.Edit(key)
	if time > item.Time || !existed {
		if t.expiry != nil {
			t.expiry.moved(key, existed, item.Time, time)
		}
		item.Time = time
	}
	return item, existed
}

// Put gives key a value, which the table now owns.
func (t *Table[V]) Put(key []byte, item Item[V]) {
	i := t.insert(key)
	e := t.entries.At(i)
	if t.expiry != nil {
		t.expiry.moved(key, e.Tag&present != 0, e.Value.Time, item.Time)
	}
	t.change(i, e, len(key))
	e.Tag |= present
	e.Value = item
}

// Delete removes key's value.
func (t *Table[V]) Delete(key []byte, time int64) {
	i := t.insert(key)
	e := t.entries.At(i)
	t.change(i, e, len(key))
	e.Tag &^= present
	e.Value = Item[V]{Time: time}
	t.absent++
}

func (t *Table[V]) insert(key []byte) bytemap.Index {
	t.catchUp()
	i, added := t.entries.Insert(key)
	if added {
		tag := uint32(uint8(t.set.settled-1)) << epochShift
		if t.complete {
			tag |= known
		}
		t.entries.At(i).Tag = tag
		t.set.grown += len(key) + 32
	}
	return i
}

func (t *Table[V]) load(i bytemap.Index, e *bytemap.Entry[Item[V]]) {
	if e.Tag&dirty != 0 {
		t.counter.read(i)
	} else {
		t.fetch(i, e)
	}
}

func (t *Table[V]) fetch(i bytemap.Index, e *bytemap.Entry[Item[V]]) {
	t.loading = e
	if err := t.backend.Get(t.entries.Key(i), t.onLoad); err != nil {
		t.Fail(err)
	}
	e.Tag |= known
}

func (t *Table[V]) loaded(r *wire.Record) {
	t.loading.Value = t.decode(r)
	t.loading.Tag |= present
	t.weigh(t.loading, len(r.Value))
}

func (t *Table[V]) decode(r *wire.Record) Item[V] {
	v, err := t.codec.Decode(r.Value)
	if err != nil {
		t.Fail(fmt.Errorf("decode a stored value: %w", err))
	}
	return Item[V]{v, r.Time}
}

// Fail ends the task, by a panic, because stored state can't be read.
func (t *Table[V]) Fail(err error) {
	t.set.fault = Fault{fmt.Errorf("read store %q: %w", t.name, err)}
	panic(t.set.fault)
}

// change notes that the caller is about to change e.
func (t *Table[V]) change(i bytemap.Index, e *bytemap.Entry[Item[V]], keyLen int) {
	t.touch(i, e)
	if t.set.Trace != nil {
		t.setTrace(i, t.set.Trace)
	}
	t.soil(i, e, keyLen)
	e.Tag |= known
}

// soil makes e dirty.
func (t *Table[V]) soil(i bytemap.Index, e *bytemap.Entry[Item[V]], keyLen int) {
	if e.Tag &^= silent; e.Tag&dirty != 0 {
		return
	}
	if e.Tag &^= born; e.Tag&(known|present) == known {
		e.Tag |= born
	}
	if t.shape != Flat {
		t.sample()
	}
	e.Tag = e.Tag&^epochMask | uint32(uint8(t.set.open))<<epochShift | dirty | used
	t.changed = append(t.changed, i)
	t.set.changed += keyLen + t.typical + 8
}

// sample measures a changed value now and then, so that an epoch of large
// values is seen to be full before any of them has been logged.
func (t *Table[V]) sample() {
	if t.untilSample--; t.untilSample > 0 || len(t.changed) == 0 {
		return
	}
	if value, err := t.encode(t.entries.At(t.changed[len(t.changed)-1])); err == nil && value != nil {
		t.typical = max(len(value), (3*t.typical+len(value))/4)
		t.untilSample = 16
	}
}

package cache

import "github.com/penstock-go/penstock/internal/bytemap"

// Counter adds to the values of a table. An addition can't fail and needs no
// answer, so two slow things are put off until something reads the table.
//
// Additions wait in a short queue, so that their misses of the processor's cache
// overlap. And one to a key that is not cached starts from zero: the entry is then
// dirty but not known, and what the backend has is added later, in key order.
type Counter struct {
	table   *Table[int64]
	keys    [][]byte // in space
	space   []byte
	amounts [bytemap.Group]Item[int64]
	unread  int // about how many entries lack the backend's part
}

const (
	maxQueuedKey = 128
	// maxUnread bounds the reads that a seal must wait for.
	maxUnread = 1 << 15
)

// NewCounter returns the one counter of a table.
func NewCounter(t *Table[int64]) *Counter {
	c := &Counter{table: t}
	t.counter = c
	return c
}

// Add adds an amount to key's value. The item keeps its latest time.
func (c *Counter) Add(key []byte, amount, time int64) {
	t := c.table
	// Undoing, tracing and expiry each need to see a change when its record makes it.
	if t.set.careful || t.set.Trace != nil || t.expiry != nil || len(key) > maxQueuedKey {
		item, _ := t.EditAt(key, time)
		item.Value += amount
		return
	}
	if t.set.touched = true; !t.behind {
		t.behind = true
		t.set.changed++ // so that the epoch is seen to have changes
	}
	c.amounts[len(c.keys)] = Item[int64]{amount, time}
	c.space = append(c.space, key...)
	if c.keys = append(c.keys, c.space[len(c.space)-len(key):]); len(c.keys) == bytemap.Group {
		c.apply()
	}
}

// apply empties the queue. The record in hand may not be the one that filled it, and
// so has nothing to undo.
func (c *Counter) apply() {
	t := c.table
	t.behind = false
	t.entries.Warm(c.keys)
	for n, key := range c.keys {
		i := t.insert(key)
		e := t.entries.At(i)
		switch {
		case e.Tag&present != 0:
			e.Value = sum(e.Value, c.amounts[n])
		case e.Tag&known == 0:
			c.unread++
			fallthrough
		default:
			e.Value = c.amounts[n]
		}
		t.soil(i, e, len(key))
		e.Tag |= present
	}
	if c.keys, c.space = c.keys[:0], c.space[:0]; c.unread >= maxUnread {
		c.readAll()
	}
}

func sum(a, b Item[int64]) Item[int64] { return Item[int64]{a.Value + b.Value, max(a.Time, b.Time)} }

// read adds the backend's part to an entry that lacks it.
func (c *Counter) read(i bytemap.Index) {
	t := c.table
	e := t.entries.At(i)
	added := e.Value
	e.Tag &^= present
	if t.fetch(i, e); e.Tag&present != 0 {
		e.Value = sum(e.Value, added)
	}
	e.Tag |= present
}

func (c *Counter) readAll() {
	if c.unread == 0 {
		return
	}
	t := c.table
	unread := make([]bytemap.Index, 0, c.unread)
	for _, i := range t.changed {
		if t.entries.At(i).Tag&known == 0 {
			unread = append(unread, i)
		}
	}
	bytemap.Sort(unread, t.entries.Key)
	for i := range t.entries.Visit(unread) {
		c.read(i)
	}
	c.unread = 0
}

// counter is a *[Counter] in a table of any type.
type counter interface {
	apply()
	read(bytemap.Index)
	readAll()
}

// catchUp comes before all that reads or changes entries.
func (t *Table[V]) catchUp() {
	if t.behind {
		t.counter.apply()
	}
}

// completeChanges comes before all that visits the changed entries.
func (t *Table[V]) completeChanges() {
	if t.counter != nil {
		t.catchUp()
		t.counter.readAll()
	}
}

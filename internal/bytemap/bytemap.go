// Package bytemap is a hash map from bytes to values for millions of small
// entries. Next to a Go map it needs about half the memory, holds no pointer
// for a key, owns its keys without an allocation each, and can be read in order.
package bytemap

import (
	"bytes"
	"iter"
	"runtime"
	"slices"
	"unsafe"

	"github.com/tidwall/btree"
)

// Index numbers a map's entries from zero, in the order of insertion. Indexes
// and entry pointers hold until the next Retain or Reset.
type Index int32

// Entry is the value of one key.
type Entry[V any] struct {
	key inlineKey
	// Tag is for the caller's flags. It fills space that alignment would waste.
	Tag   uint32
	Value V
}

const pageSize = 128

// Entries live in pages so that growing copies none of them.
type page[V any] struct {
	entries *[pageSize]Entry[V]
	long    []byte // the keys that don't fit their entries
}

// Map is empty and ready to use as a zero value.
type Map[V any] struct {
	// slots is an open-addressed table whose size is a power of two. The low
	// bits of a slot hold an index plus one, and the rest are bits of the hash.
	slots     []uint32
	pages     []page[V]
	len       Index
	longBytes int

	// order is built on the first Seek, and holds the indexes below ordered.
	order   *btree.BTreeG[Index]
	ordered Index
	probe   []byte // what index -1 stands for in order
}

// Len returns the number of entries.
func (m *Map[V]) Len() int { return int(m.len) }

// Bytes returns the memory held, apart from what values point to.
func (m *Map[V]) Bytes() int {
	perPage := int(unsafe.Sizeof([pageSize]Entry[V]{}) + unsafe.Sizeof(page[V]{}))
	return 4*len(m.slots) + perPage*len(m.pages) + m.longBytes + 8*int(m.ordered)
}

// At returns the entry at i.
func (m *Map[V]) At(i Index) *Entry[V] {
	return &m.pages[uint32(i)/pageSize].entries[uint32(i)%pageSize]
}

// Key returns the key at i, which the caller must not change. It is never nil.
func (m *Map[V]) Key(i Index) []byte {
	return m.pages[uint32(i)/pageSize].key(uint32(i) % pageSize)
}

func (p *page[V]) key(n uint32) []byte { return p.entries[n].key.bytes(p.long) }

// Visit returns indexes, for a loop that works on their entries. It loads the
// entries a group ahead, so that their cache misses overlap.
func (m *Map[V]) Visit(indexes []Index) iter.Seq[Index] {
	return func(yield func(Index) bool) {
		for group := range slices.Chunk(indexes, Group) {
			var sum uint32
			for _, i := range group {
				sum += m.At(i).Tag + uint32(m.At(i).key[0])
			}
			runtime.KeepAlive(sum)
			for _, i := range group {
				if !yield(i) {
					return
				}
			}
		}
	}
}

// Find returns the index of key, if it is there.
func (m *Map[V]) Find(key []byte) (Index, bool) {
	if m.len == 0 {
		return 0, false
	}
	return m.find(key, probeOf(key))
}

func (m *Map[V]) find(key []byte, p probe) (Index, bool) {
	mask := uint32(len(m.slots) - 1)
	tag := uint32(p.hash>>32) &^ mask
	for at := uint32(p.hash) & mask; ; at = (at + 1) & mask {
		slot := m.slots[at]
		if slot == 0 {
			return 0, false
		}
		if slot&^mask != tag {
			continue
		}
		i := Index(slot&mask) - 1
		if len(key) <= maxInline && m.At(i).key.is(p) || len(key) > maxInline && string(m.Key(i)) == string(key) {
			return i, true
		}
	}
}

// Insert returns the index of key, and adds a zero entry first if there is none.
func (m *Map[V]) Insert(key []byte) (i Index, added bool) {
	p := probeOf(key)
	if m.len > 0 {
		if i, ok := m.find(key, p); ok {
			return i, false
		}
	}
	if m.Len() >= len(m.slots)/4*3 {
		m.rehash()
	}
	i = m.push(key)
	m.place(i, p.hash)
	return i, true
}

func (m *Map[V]) push(key []byte) Index {
	if m.len%pageSize == 0 {
		if m.len > 0 {
			m.trimLastPage()
		}
		m.pages = append(m.pages, page[V]{entries: new([pageSize]Entry[V])})
	}
	p := &m.pages[len(m.pages)-1]
	before := len(p.long)
	p.long = p.entries[m.len%pageSize].key.set(key, p.long)
	m.longBytes += len(p.long) - before
	m.len++
	return m.len - 1
}

// trimLastPage gives back the room that append left in a page now full.
func (m *Map[V]) trimLastPage() {
	if p := &m.pages[len(m.pages)-1]; cap(p.long) > len(p.long)+len(p.long)/8 {
		p.long = bytes.Clone(p.long)
	}
}

func (m *Map[V]) place(i Index, hash uint64) {
	mask := uint32(len(m.slots) - 1)
	at := uint32(hash) & mask
	for m.slots[at] != 0 {
		at = (at + 1) & mask
	}
	m.slots[at] = uint32(hash>>32)&^mask | uint32(i+1)
}

// rehash fits the table to the entries, with room for more.
func (m *Map[V]) rehash() {
	size := 16
	for m.Len() >= size/4*3 {
		size *= 2
	}
	if size == len(m.slots) {
		clear(m.slots)
	} else {
		m.slots = make([]uint32, size)
	}
	var hashes [Group]uint64
	for first := Index(0); first < m.len; first += Group {
		group := hashes[:min(Group, m.len-first)]
		for n := range group {
			group[n] = probeOf(m.Key(first + Index(n))).hash
		}
		m.warmSlots(group)
		for n, hash := range group {
			m.place(first+Index(n), hash)
		}
	}
}

// Retain drops the entries for which keep returns false, and renumbers the
// rest. Pages are let go as it passes them, so it needs no second copy.
func (m *Map[V]) Retain(keep func(*Entry[V]) bool) {
	old, n := m.pages, uint32(m.len)
	*m = Map[V]{slots: m.slots}
	for i := range n {
		p := &old[i/pageSize]
		if e := &p.entries[i%pageSize]; keep(e) {
			kept := m.At(m.push(p.key(i % pageSize)))
			kept.Tag, kept.Value = e.Tag, e.Value
		}
		if i%pageSize == pageSize-1 {
			*p = page[V]{}
		}
	}
	m.rehash()
}

// Reset empties the map. It keeps the table if the entries made use of it.
func (m *Map[V]) Reset() {
	slots := m.slots
	if m.Len() < len(slots)/8 {
		slots = nil
	}
	clear(slots)
	*m = Map[V]{slots: slots}
}

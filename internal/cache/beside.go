package cache

import (
	"slices"

	"github.com/penstock-go/penstock/internal/bytemap"
)

// Beside says that passing one of the table's keys on looks it up in other too. A
// flush then warms those lookups a group at a time.
func (t *Table[V]) Beside(other Store) {
	if other != Store(t) && !slices.Contains(t.beside, other) {
		t.beside = append(t.beside, other)
	}
}

// Warm readies the lookups of up to [bytemap.Group] keys, so that their cache misses overlap.
func (t *Table[V]) Warm(keys [][]byte) { t.entries.Warm(keys) }

// warmBeside is called for the nth changed entry, before it is passed on.
func (t *Table[V]) warmBeside(n int) {
	if n%bytemap.Group != 0 {
		return
	}
	keys := t.warming[:0]
	for _, i := range t.changed[n:min(n+bytemap.Group, len(t.changed))] {
		keys = append(keys, t.entries.Key(i))
	}
	for _, other := range t.beside {
		other.Warm(keys)
	}
	clear(keys)
	t.warming = keys
}

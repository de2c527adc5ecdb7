package operator

import (
	"errors"

	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/serde"
)

// View reads a table's rows, whether a store holds them or they are worked out
// from other tables. It takes a key, the same as the table encodes it, and a time,
// which only a table with a history goes by.
type View[K, V any] func(k K, key []byte, at int64) (Row[V], error)

// Now is the time that asks a [View] for the latest row.
const Now = task.Never

// Row is a [View]'s answer. Its value is the table's own, and must not be changed.
type Row[V any] struct {
	cache.Item[V]
	Found bool
	// Pending says that the table will pass the key on before the seal is over.
	Pending bool
	// Lost says that the table's history no longer reaches back to the time.
	Lost bool
}

// StoreView returns the view of a table's store.
func StoreView[K, V any](t *task.Task, spec *cache.Spec) View[K, V] {
	table := t.Store(spec).(*cache.Table[V])
	return func(_ K, key []byte, _ int64) (Row[V], error) {
		item, found := table.Get(key)
		return Row[V]{Item: item, Found: found, Pending: !spec.EveryUpdate && table.Unflushed(key)}, nil
	}
}

// MapView returns the view of what f makes of another's rows.
func MapView[K, V, R any](t *task.Task, step task.StepID, of View[K, V], f func(K, V) (R, error)) View[K, R] {
	return func(k K, key []byte, at int64) (Row[R], error) {
		from, err := of(k, key, at)
		row := Row[R]{Time: from.Time, Pending: from.Pending, Lost: from.Lost}
		if from.Found && err == nil {
			t.Step = step
			row.Value, err = f(k, from.Value)
			row.Found, err = isRow(err)
		}
		return row, err
	}
}

// isRow reports whether a function that returned err has made a table's row.
func isRow(err error) (bool, error) {
	if err != nil && (errors.Is(err, ErrSkip) || errors.Is(err, ErrDelete)) {
		return false, nil
	}
	return err == nil, err
}

// lender hands rows to a function that may keep them.
type lender[V any] func(V) (V, error)

// newLender needs a codec if rows share memory.
func newLender[V any](copies serde.Codec[V]) lender[V] { return copier(copies) }

// lend returns a copy of v, or nil if there is none.
func (copyOf lender[V]) lend(v V, found bool) (*V, error) {
	if !found {
		return nil, nil
	}
	own, err := copyOf(v)
	return &own, err
}

// Lookup joins each record with its key's row, or with nil. A codec for copies is
// needed if rows share memory. Late gets the records whose rows have been lost.
func Lookup[K, V, R, O any](t *task.Task, step task.StepID, view View[K, R], codec serde.Codec[K], copies serde.Codec[R],
	f func(V, *R) (O, error), late task.Next[K, V], next task.Next[K, O],
) task.Next[K, V] {
	keys, rows, out := Encoder[K]{Codec: codec}, newLender(copies), results[K, O]{next: next}
	return func(k K, v V, m *task.Meta) error {
		if m.Tombstone {
			return out.tombstone(k, m)
		}
		t.Step = step
		var row Row[R]
		key, err := keys.Encode(k, m.NullKey)
		if err == nil && !m.NullKey {
			row, err = view(k, key, m.Time)
		}
		if err != nil {
			return err
		}
		if t.Step = step; row.Lost {
			return late(k, v, m)
		}
		r, err := rows.lend(row.Value, row.Found)
		if err != nil {
			return err
		}
		o, err := f(v, r)
		return out.send(k, o, err, m)
	}
}

package operator

import (
	"cmp"

	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/serde"
)

// TableJoinStore declares the store of a join of tables. It has the keys that have
// a result, so that only those get a tombstone. An update that keeps a result in
// being costs it no write.
func TableJoinStore(name, keyFormat string) *cache.Spec {
	return cache.NewSpec(name, "results/v1 of "+keyFormat, serde.Bool)
}

// TableSide is one of two tables that are joined.
type TableSide[K, V any] struct {
	View View[K, V]
	// Copies is nil unless rows share memory.
	Copies serde.Codec[V]
	// EveryUpdate says that the table does not wait for the seal.
	EveryUpdate bool
}

// TableJoin is a join of two tables by their keys. It keeps no rows of its own.
type TableJoin[K, L, R, O any] struct {
	Task  *task.Task
	Step  task.StepID
	Store *cache.Spec
	Keys  serde.Codec[K]
	Left  TableSide[K, L]
	Right TableSide[K, R]
	Join  func(*L, *R) (O, error)
}

// joinRows returns what f makes of two rows, either of which may be missing.
func joinRows[A, B, O any](t *task.Task, step task.StepID, as serde.Codec[A], bs serde.Codec[B], f func(*A, *B) (O, error)) func(Row[A], Row[B]) (Row[O], error) {
	lendA, lendB := newLender(as), newLender(bs)
	return func(a Row[A], b Row[B]) (row Row[O], err error) {
		t.Step = step
		if row.Time, row.Lost = max(a.Time, b.Time), a.Lost || b.Lost; row.Lost || !a.Found && !b.Found {
			return row, nil
		}
		ownA, errA := lendA.lend(a.Value, a.Found)
		ownB, errB := lendB.lend(b.Value, b.Found)
		if err = cmp.Or(errA, errB); err == nil {
			row.Value, err = f(ownA, ownB)
		}
		row.Found, err = isRow(err)
		return row, err
	}
}

// View returns the view of the results.
func (j TableJoin[K, L, R, O]) View() View[K, O] {
	join := joinRows(j.Task, j.Step, j.Left.Copies, j.Right.Copies, j.Join)
	live := j.Task.Store(j.Store).(*cache.Table[bool])
	return func(k K, key []byte, at int64) (Row[O], error) {
		l, err := j.Left.View(k, key, at)
		if err != nil {
			return Row[O]{}, err
		}
		r, err := j.Right.View(k, key, at)
		if err != nil {
			return Row[O]{}, err
		}
		row, err := join(l, r)
		// Another join may build on a row that is gone by the seal, and then needs its tombstone.
		if row.Found && at == Now {
			if _, ok := live.Get(key); !ok {
				live.Put(key, cache.Item[bool]{Value: true, Time: row.Time})
			}
		}
		return row, err
	}
}

// Lefts returns the way in for the left table's updates.
func (j TableJoin[K, L, R, O]) Lefts(next task.Next[K, O]) task.Next[K, L] {
	return tableSide(j.Task, j.Step, j.Store, j.Keys, j.Left, j.Right, j.Join, next)
}

// Rights returns the way in for the right table's updates.
func (j TableJoin[K, L, R, O]) Rights(next task.Next[K, O]) task.Next[K, R] {
	return tableSide(j.Task, j.Step, j.Store, j.Keys, j.Right, j.Left, func(r *R, l *L) (O, error) { return j.Join(l, r) }, next)
}

func tableSide[K, V, P, O any](t *task.Task, step task.StepID, spec *cache.Spec, codec serde.Codec[K],
	own TableSide[K, V], other TableSide[K, P], f func(*V, *P) (O, error), next task.Next[K, O],
) task.Next[K, V] {
	live, keys, join := t.Store(spec).(*cache.Table[bool]), Encoder[K]{Codec: codec}, joinRows(t, step, own.Copies, other.Copies, f)
	var meta task.Meta
	return func(k K, v V, m *task.Meta) error {
		t.Step = step
		key, err := keys.Encode(k, false)
		if err != nil {
			return err
		}
		partner, err := other.View(k, key, Now)
		if err != nil || partner.Pending && !own.EveryUpdate { // the partner's update will do for both
			return err
		}
		if !partner.Found {
			partner.Time = 0
		}
		result, err := join(Row[V]{Value: v, Time: m.Time, Found: !m.Tombstone}, partner)
		if err != nil {
			return err
		}
		switch _, was := live.Get(key); {
		case result.Found && !was:
			live.Put(key, cache.Item[bool]{Value: true, Time: result.Time})
		case !result.Found && was:
			live.Delete(key, result.Time)
		case !result.Found:
			return nil
		}
		meta = task.Meta{Time: result.Time, Headers: m.Headers, Tombstone: !result.Found}
		return next(k, result.Value, &meta)
	}
}

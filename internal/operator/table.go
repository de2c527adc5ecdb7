package operator

import (
	"fmt"

	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/serde"
)

// rows sends a store's rows on, under the keys that key makes of the stored ones.
type rows[K, V any] struct {
	task *task.Task
	step task.StepID
	key  func([]byte) (K, error)
	next task.Next[K, V]
	meta task.Meta
}

func (r *rows[K, V]) send(key []byte, item cache.Item[V], tombstone bool) error {
	r.task.Step = r.step
	k, err := r.key(key)
	if err != nil {
		return fmt.Errorf("decode a stored key: %w", err)
	}
	r.meta = task.Meta{Time: item.Time, Tombstone: tombstone}
	if err := r.next(k, item.Value, &r.meta); err != nil {
		return err
	}
	r.task.Step = r.step
	return nil
}

// release sends on a row that time has taken out of the store.
func (r *rows[K, V]) release(key, value []byte, item cache.Item[V]) error {
	return r.task.Release(r.step, key, value, item.Time, func() error { return r.send(key, item, false) })
}

// emitChanges has the table's changed rows passed to next at each seal.
func emitChanges[K, V any](t *task.Task, step task.StepID, table *cache.Table[V], key func([]byte) (K, error), next task.Next[K, V]) {
	out := &rows[K, V]{task: t, step: step, key: key, next: next}
	visit := func(key, value []byte, item *cache.Item[V]) error {
		return t.FromState(key, value, item.Time, func() error { return out.send(key, *item, value == nil) })
	}
	table.Unsent = out.release
	t.OnSeal(func() error {
		t.Step = step
		return table.Flush(visit)
	})
}

// Table keeps each key's latest value in a store. It passes each key that changed
// to next, at the seal unless the store asks for every update.
func Table[K, V any](t *task.Task, step task.StepID, spec *cache.Spec, codec serde.Codec[K], next task.Next[K, V]) task.Next[K, V] {
	table, keys := t.Store(spec).(*cache.Table[V]), Encoder[K]{Codec: codec}
	if !spec.EveryUpdate {
		emitChanges(t, step, table, codec.Decode, next)
	}
	return func(k K, v V, m *task.Meta) error {
		if m.NullKey {
			t.Refuse(step, ErrNullKey)
			return nil
		}
		t.Step = step
		key, err := keys.Encode(k, false)
		switch {
		case err != nil:
			return err
		case m.Tombstone:
			table.Delete(key, m.Time)
		default:
			table.Put(key, cache.Item[V]{Value: v, Time: m.Time})
		}
		if spec.EveryUpdate {
			return next(k, v, m)
		}
		return nil
	}
}

// Expire has a store with a time to live forget its entries by the clock.
func Expire(t *task.Task, spec *cache.Spec, clock *task.Clock) {
	type key *cache.Spec
	task.Shared(t, key(spec), func() bool {
		store := t.Store(spec)
		wakes := newAgenda(t, spec.Agenda, clock, expiryWakes, func(_ int64, key []byte) error { return store.ForgetExpired(key) })
		wakes.looksIn = store
		store.Expire(&cache.Expiry{TTL: spec.TTL, Now: &clock.Now, Wake: wakes.add})
		return true
	})
}

// RefuseLate makes dead letters of the records that come too late for a step.
func RefuseLate[K, V any](t *task.Task, step task.StepID, clock *task.Clock) task.Next[K, V] {
	return func(_ K, _ V, m *task.Meta) error {
		t.Refuse(step, fmt.Errorf("%w: its time is %s, and event time has reached %s", ErrLate, stamp(m.Time), stamp(clock.Now)))
		return nil
	}
}

func stamp(millis int64) string { return task.Time(millis).Format("2006-01-02T15:04:05.000Z") }

package operator

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/serde"
)

// ChangeFormat is that of a record which changes a group: the row that leaves it as
// a version, after its length, and then the row that enters it as a version.
const ChangeFormat = "change/v1"

// SentStore declares the store of what each row has added to its group. An entry
// is the group after its length, and the row. With the table's own old values, a
// step added or edited later would take away what it had never added.
func SentStore(name, format string) *cache.Spec {
	spec := cache.NewSpec(name+"-sent", "sent/v1 of "+format, serde.String)
	spec.Atomic = true
	return spec
}

// Changes writes a table's updates to a topic, as changes of the rows' groups.
func Changes[K, V, G any](t *task.Task, step task.StepID, spec *cache.Spec, codecs Codecs[K, V], by func(K, V) G, topic Topic[G, []byte]) task.Next[K, V] {
	c := &changes{table: t.Store(spec).(*cache.Table[string]), to: t.Writer(topic.Name), partitioner: topic.Partitioner}
	keys, values, groups := Encoder[K]{Codec: codecs.Keys}, Encoder[V]{Codec: codecs.Values}, Encoder[G]{Codec: topic.Keys}
	return func(k K, v V, m *task.Meta) error {
		var g G
		if t.Step = step; !m.Tombstone {
			g = by(k, v)
		}
		key, errKey := keys.Encode(k, false)
		value, errValue := values.Encode(v, m.Tombstone)
		group, errGroup := groups.Encode(g, m.Tombstone)
		// The reader would refuse a change from the far future, which then counts as sent.
		if err := cmp.Or(errKey, errValue, errGroup, t.CheckTime(m.Time)); err != nil {
			return err
		}
		return c.update(key, group, value, m.Time)
	}
}

type changes struct {
	table                *cache.Table[string]
	to                   *task.Writer
	partitioner          func(key []byte, n int32) int32
	old, scratch, change []byte
}

func (c *changes) update(key, group, value []byte, time int64) error {
	sent, found := c.table.Get(key)
	if value != nil {
		c.scratch = append(appendBytes(c.scratch[:0], group), value...)
		c.table.Put(key, cache.Item[string]{Value: string(c.scratch), Time: time})
	} else if found {
		c.table.Delete(key, time)
	}
	if found {
		c.old = append(c.old[:0], sent.Value...)
		in := reader{b: c.old}
		from := in.bytes()
		if in.err != nil {
			c.table.Fail(in.err)
		}
		// As one change, the group is never seen without the row. Two large rows may not fit one.
		if value != nil && bytes.Equal(from, group) && c.to.Check(len(c.old)+len(value)+16) == nil {
			return c.write(group, in.b, value, time)
		}
		if err := c.write(from, in.b, nil, time); err != nil {
			return err
		}
	}
	if value == nil {
		return nil
	}
	return c.write(group, nil, value, time)
}

func (c *changes) write(group, leaves, enters []byte, time int64) error {
	c.scratch = cache.AppendVersion(c.scratch[:0], leaves)
	c.change = cache.AppendVersion(appendBytes(c.change[:0], c.scratch), enters)
	return c.to.Write(c.partitioner(group, c.to.Partitions()), time, group, c.change, nil)
}

// A change is the encoded rows that leave and enter a group. Either may be nil.
type change struct{ leaves, enters []byte }

func parseChange(value []byte) (change, error) {
	in := reader{b: value}
	leaves := cache.VersionValue(in.bytes())
	return change{leaves, cache.VersionValue(in.b)}, in.err
}

var errEmptied = errors.New("the group is to be deleted")

// Regroup applies what [Changes] wrote to Topic to each group's aggregate.
//
// The writer takes each change for granted. So of one that becomes a dead letter,
// the old row must leave all the same, and the new one is noted as left out.
type Regroup[G, V, A any] struct {
	Topic          string
	Store, LeftOut *cache.Spec
	Codecs         Codecs[G, V]
	Add, Remove    func(A, V) (A, error)
}

// Build returns the way in for the changes.
func (r Regroup[G, V, A]) Build(t *task.Task, step task.StepID, next task.Next[G, A]) task.Next[G, []byte] {
	aggregate, out := Aggregate(t, step, r.Store, r.Codecs.Keys, Folder[change, A]{Fold: r.fold}, next), results[G, A]{next: next}
	table, keys := t.Store(r.Store).(*cache.Table[A]), Encoder[G]{Codec: r.Codecs.Keys}
	absent := &leftOut{table: t.Store(r.LeftOut).(*cache.Table[int64])}
	apply := func(g G, c change, m *task.Meta) error {
		t.Step = step
		group, err := keys.Encode(g, false)
		if err != nil {
			return err
		}
		if c.leaves != nil && absent.has(group, c.leaves) {
			absent.count(group, c.leaves, -1, m.Time)
			c.leaves = nil
		}
		if c.leaves == nil && c.enters == nil {
			return nil
		}
		if err := aggregate(g, c, m); !errors.Is(err, errEmptied) {
			return err
		}
		item, _ := table.Get(group)
		if table.Delete(group, item.Time); r.Store.EveryUpdate {
			return out.tombstone(g, &task.Meta{Time: item.Time})
		}
		return nil
	}
	t.Salvage(r.Topic, func(record *wire.Record) error {
		g, errGroup := r.Codecs.Keys.Decode(record.Key)
		c, err := parseChange(record.Value)
		if err = cmp.Or(errGroup, err); err == nil {
			err = apply(g, change{leaves: c.leaves}, &task.Meta{Time: record.Time})
		}
		if err == nil && c.enters != nil {
			absent.count(record.Key, c.enters, 1, record.Time)
		}
		return err
	})
	return func(g G, value []byte, m *task.Meta) error {
		c, err := parseChange(value)
		if err != nil {
			return err
		}
		return apply(g, c, m)
	}
}

func (r Regroup[G, V, A]) fold(acc A, _ bool, c change) (_ A, err error) {
	if c.leaves != nil {
		if acc, err = r.with(r.Remove, acc, c.leaves); errors.Is(err, ErrDelete) {
			if acc, err = *new(A), nil; c.enters == nil {
				return acc, errEmptied
			}
		}
	}
	if err == nil && c.enters != nil {
		return r.with(r.Add, acc, c.enters)
	}
	return acc, err
}

func (r Regroup[G, V, A]) with(f func(A, V) (A, error), acc A, row []byte) (A, error) {
	v, err := r.Codecs.Values.Decode(row)
	if err != nil {
		return acc, fmt.Errorf("decode a row: %w", err)
	}
	return f(acc, v)
}

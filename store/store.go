// Package store declares the key-value stores that hand-written steps keep
// their state in. A store is split by partition like its task's input, and its
// changes commit with the task's output and offsets.
//
// Declare one with [New], list it in the call of stream.Stream.Process, and give
// its methods the processor's context:
//
//	var totals = store.New("totals", serde.String, serde.Int64)
//
//	func add(c *processor.Context[string, int64], r processor.Record[string, int64]) error {
//		total, _ := totals.Get(c, r.Key)
//		totals.Put(c, r.Key, total+r.Value)
//		return nil
//	}
//
// The examples of stream.Stream.Process are whole programs. Tables and aggregates
// have stores too, and take the same options: [Local], [TTL], [History] and
// [EveryUpdate]. Other goroutines read a store with stream.App.Get and
// stream.App.Scan.
package store

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/opaque"
	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/serde"
)

// Def declares a store. It holds no data, so it can be a package variable that
// all tasks share. A key's identity and order are those of its encoded bytes.
//
// The methods return no errors. A key that can't be encoded fails the record,
// and a storage fault fails the task.
type Def[K, V any] struct {
	declared
	keys serde.Codec[K]
}

// What the runtime sees of a store, and of a scope.
type (
	declared = opaque.Value[*cache.Spec]
	hasSpec  = opaque.Holder[*cache.Spec]
	hasScope = cache.HasScope
)

// Ref is a [Def] of any types.
type Ref interface {
	// Name returns the store's name.
	Name() string
	hasSpec
}

// Scope gives access to the stores of one task. A *processor.Context is one.
type Scope interface {
	hasScope
}

// Option changes how a store is kept.
type Option struct{ apply func(*cache.Spec) }

// Local keeps a store without a changelog. A task that opens restores it by
// reading its input again, from the store's own offset up to the committed one,
// with results muted. So a stage with local stores can commit straight to a
// database, and writes nothing to Kafka.
//
// The stage must have one input, which is not compacted and still reaches back
// to where the app began. Its code must give the same state for the same input.
func Local() Option { return Option{func(s *cache.Spec) { s.Local = true }} }

// TTL forgets an entry once event time is d past its last change. It does so
// silently: a table sends no tombstone for it, so no row is deleted downstream.
// Like a codec, d can't be changed under the same store name.
func TTL(d time.Duration) Option {
	return Option{func(s *cache.Spec) {
		if s.TTL = d.Milliseconds(); s.TTL <= 0 {
			s.Err = fmt.Errorf("a TTL of %v is less than a millisecond", d)
		}
	}}
}

// History has a table keep each row for d of event time after it was replaced or
// deleted, so that a lookup finds the row that held at the record's own time. A
// key's latest row is then the one with the latest timestamp, and never expires.
// Like a codec, d can't be changed under the same store name.
func History(d time.Duration) Option {
	return Option{func(s *cache.Spec) {
		if s.History = d.Milliseconds(); s.History <= 0 {
			s.Err = fmt.Errorf("a history of %v is less than a millisecond", d)
		}
	}}
}

// EveryUpdate has a table pass on each change as it happens, and not each changed
// key once a commit. An aggregate's records are then not combined before a
// repartition, and a failure in a later step is that of the input record.
func EveryUpdate() Option { return Option{func(s *cache.Spec) { s.EveryUpdate = true }} }

// New declares a store. Its name must be unique in the app, and names its
// changelog topic.
func New[K, V any](name string, keys serde.Codec[K], values serde.Codec[V], options ...Option) Def[K, V] {
	keys, values = serde.Bind(serde.Stored(keys, true), name, true), serde.Bind(serde.Stored(values, false), name, false)
	spec := &cache.Spec{Name: name, Err: errors.New("a codec is nil")}
	if keys != nil && values != nil {
		spec = cache.NewSpec(name, serde.ID(keys), values)
		spec.Keys = keys
	}
	for _, o := range options {
		if o.apply != nil {
			o.apply(spec)
		}
	}
	if spec.TTL > 0 {
		// Entries stored under another would never be removed.
		spec.Format, spec.Agenda = fmt.Sprintf("%s ttl=%dms", spec.Format, spec.TTL), cache.NewAgendaSpec(name, spec.Local)
	}
	if spec.History > 0 {
		keepHistory(spec)
	}
	return Def[K, V]{opaque.Wrap(spec), keys}
}

func keepHistory(spec *cache.Spec) {
	if spec.TTL > 0 {
		spec.Err = errors.New("it can't have both a TTL and a history")
	}
	// With a longer one, a lookup would miss the rows that have expired.
	spec.Format = fmt.Sprintf("%s history=%dms", spec.Format, spec.History)
	spec.Versions, spec.Agenda = cache.NewSpec(spec.Name+"-history", "versions/v1 of "+spec.Format, serde.String), cache.NewAgendaSpec(spec.Name, spec.Local)
	spec.Versions.Local = spec.Local
}

// Name returns the store's name, which is empty for the zero Def.
func (d Def[K, V]) Name() string {
	if spec := opaque.Unwrap(d.declared); spec != nil {
		return spec.Name
	}
	return ""
}

// Get returns the value of k, if it has one. It is the store's own copy: code
// that changes it in place must Put it before it returns.
func (d Def[K, V]) Get(s Scope, k K) (V, bool) {
	scope, table := d.in(s)
	item, ok := table.Get(d.scratchKey(scope, k))
	return item.Value, ok
}

// Put sets the value of k. The store takes ownership of v.
func (d Def[K, V]) Put(s Scope, k K, v V) {
	scope, table := d.writable(s)
	table.Put(d.scratchKey(scope, k), cache.Item[V]{Value: v, Time: scope.Time})
}

// Delete removes k.
func (d Def[K, V]) Delete(s Scope, k K) {
	scope, table := d.writable(s)
	table.Delete(d.scratchKey(scope, k), scope.Time)
}

// Range returns the entries from *from up to but not including *to, in the
// order of their encoded keys. Nil is unbounded. The loop may change the store.
func (d Def[K, V]) Range(s Scope, from, to *K) iter.Seq2[K, V] {
	bound := func(k *K) []byte {
		if k == nil {
			return nil
		}
		return d.encode(nil, *k)
	}
	return func(yield func(K, V) bool) {
		_, table := d.in(s)
		table.Range(bound(from), bound(to), func(key []byte, item cache.Item[V]) bool {
			k, err := d.keys.Decode(key)
			if err != nil {
				table.Fail(fmt.Errorf("decode a stored key: %w", err))
			}
			return yield(k, item.Value)
		})
	}
}

func (d Def[K, V]) in(s Scope) (*cache.Scope, *cache.Table[V]) {
	spec := opaque.Unwrap(d.declared)
	if spec == nil {
		panic(cache.Misuse("a store was not made by store.New, or is that of a table which has none"))
	}
	scope := cache.ScopeOf(s)
	i := slices.Index(scope.Specs, spec)
	if i < 0 {
		panic(cache.Misuse("store %q is used by a step that does not list it: add it to the arguments of Process", d.Name()))
	}
	return scope, scope.Stores[i].(*cache.Table[V])
}

func (d Def[K, V]) writable(s Scope) (*cache.Scope, *cache.Table[V]) {
	if spec := opaque.Unwrap(d.declared); spec != nil && spec.Derived {
		panic(cache.Misuse("store %q belongs to a table, and can only be read", d.Name()))
	}
	return d.in(s)
}

func (d Def[K, V]) scratchKey(scope *cache.Scope, k K) []byte {
	scope.Key = d.encode(scope.Key[:0], k)
	return scope.Key
}

func (d Def[K, V]) encode(dst []byte, k K) []byte {
	key, err := d.keys.Append(dst, k)
	if err != nil {
		panic(fmt.Errorf("encode a key of store %q: %w", d.Name(), err))
	}
	return wire.NotNull(key)
}

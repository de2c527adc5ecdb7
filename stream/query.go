package stream

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/penstock-go/penstock/internal/opaque"
	"github.com/penstock-go/penstock/internal/operator"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/query"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/store"
)

// QueryOption changes where a query is answered from.
type QueryOption struct {
	apply func(query.Options) query.Options
}

// InPartition sends a query to one partition of the store. It is needed where a
// [Stream.Process] step stores other keys than those of its records.
func InPartition(partition int32) QueryOption {
	return QueryOption{func(o query.Options) query.Options {
		o.Partition = partition
		return o
	}}
}

// AcceptLag lets a standby answer if the instance does not run the partition,
// provided that it had all that was committed up to d ago.
func AcceptLag(d time.Duration) QueryOption {
	return QueryOption{func(o query.Options) query.Options {
		o.Lag = d
		return o
	}}
}

func open[K, V any](ctx context.Context, a *App, d store.Def[K, V], options []QueryOption) (*query.Reader[K, V], error) {
	chosen := query.Options{Partition: query.AnyPartition}
	for _, o := range options {
		if o.apply != nil {
			chosen = o.apply(chosen)
		}
	}
	return query.Open[K, V](ctx, a.engine().Queries(), opaque.Open(d), chosen)
}

// Get returns the committed value of k in a store, if it has one. Like all
// queries it may be called from any goroutine at any time, and what it returns is
// the caller's own. The error is a [*NotHereError] unless this instance runs the
// key's partition, and has restored it.
func (a *App) Get[K, V any](ctx context.Context, d store.Def[K, V], k K, options ...QueryOption) (v V, found bool, err error) {
	r, err := open(ctx, a, d, options)
	if err != nil {
		return v, false, queryError(err)
	}
	item, found, err := r.Get(ctx, k)
	return item.Value, found, queryError(err)
}

// GetAt returns the value that k had at an event time, in a table that keeps a
// [store.History]. The error is [ErrLate] if that row may have expired.
func (a *App) GetAt[K, V any](ctx context.Context, d store.Def[K, V], k K, at time.Time) (v V, found bool, err error) {
	r, err := open(ctx, a, d, nil)
	if err == nil {
		v, found, err = r.GetAt(ctx, k, max(at.UnixMilli(), -1))
	}
	return v, found, queryError(err)
}

// Scan returns the committed rows from *from up to but not including *to, in the
// order of their encoded keys. Nil is unbounded. A row's Source has its partition.
// An error ends the loop.
//
// It covers the partitions that are assigned to this instance, or the one that
// [InPartition] names, and fails with a [*NotHereError] if any is being restored
// or moves away. It is no snapshot: each row is as some commit during the scan
// left it. The windows of an aggregate come in no useful order.
func (a *App) Scan[K, V any](ctx context.Context, d store.Def[K, V], from, to *K, options ...QueryOption) iter.Seq2[processor.Record[K, V], error] {
	return func(yield func(processor.Record[K, V], error) bool) {
		r, err := open(ctx, a, d, options)
		if err == nil {
			err = r.Scan(ctx, from, to, func(row processor.Record[K, V]) bool { return yield(row, nil) })
		}
		if err != nil {
			yield(processor.Record[K, V]{}, queryError(err))
		}
	}
}

// GetWindows returns those windows of k that have an instant from from up to but
// not including to, in the order of their starts. A zero time is unbounded.
//
// The store of an aggregate has the windows that are open, with what is committed
// of them so far. To keep closed ones, make a table of its results, and query that.
func (a *App) GetWindows[K, V any](ctx context.Context, d store.Def[Windowed[K], V], k K, from, to time.Time, options ...QueryOption) ([]processor.Record[Windowed[K], V], error) {
	r, err := open(ctx, a, d, options)
	if err != nil {
		return nil, queryError(err)
	}
	codec, ok := r.Keys().(windowedCodec[K])
	if !ok {
		return nil, fmt.Errorf("the keys of store %q are not encoded by WindowedCodec, so a key's windows can't be found; use Scan", d.Name())
	}
	instant := func(t time.Time) int64 {
		return min(max(t.Add(time.Millisecond-1).UnixMilli(), 0), operator.LastInstant+1)
	}
	end := instant(to)
	if to.IsZero() {
		end = operator.LastInstant + 1
	}
	rows, err := r.Windows(ctx, Windowed[K]{k, time.UnixMilli(0), time.UnixMilli(codec.windows.Size)}, codec.windows, instant(from), end)
	return rows, queryError(err)
}

// Place implements [query.Nested].
func (c windowedCodec[K]) Place(k Windowed[K], source *plan.Node, n int32) (partition int32, ok bool, err error) {
	return query.Place(k.Key, c.keys, source, n)
}

package streamtest

import (
	"context"
	"time"

	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/query"
	"github.com/penstock-go/penstock/stream"
)

// App returns the app, for queries such as [stream.App.Get]. They see what has been
// committed by the last [Driver.Drain], and must not run at the same time as the next.
func (d *Driver) App() *stream.App { return d.app }

// alone is the host of an instance that has every task.
type alone struct{}

func (alone) Has(*plan.Stage, int32) bool { return true }

func (alone) Standby(*plan.Stage, int32, time.Duration) *query.Offer { return nil }

func (alone) Owners(context.Context) (query.Owners, error) { return query.Owners{}, nil }

// offer lets queries at the stores, unless they are being replayed.
func (w *worker) offer() {
	o := &query.Offer{Stores: map[string]cache.Backend{}}
	for name, store := range w.stores {
		o.Stores[name] = store
	}
	if w.task.Muted() {
		o.Withdraw()
	}
	w.driver.board.Post(w.stage, w.id.Partition, o.At(w.committed.Inputs[0].Meta))
}

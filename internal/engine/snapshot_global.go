package engine

import (
	"cmp"
	"slices"

	"github.com/penstock-go/penstock/internal/fetch"
	"github.com/penstock-go/penstock/internal/telemetry"
)

// publish shows how far a global table has come. Its offsets are sums over the topic's partitions.
func (r *replica) publish(next []int64, cursors []*fetch.Cursor, ends map[int32]int64) {
	g := telemetry.Global{Topic: r.topic.Name, Loaded: r.table != nil}
	trouble := r.err
	for p, c := range cursors {
		g.Next += next[p]
		g.End += max(next[p], c.End(), ends[int32(p)])
		trouble = cmp.Or(trouble, c.Trouble())
	}
	g.Store, g.From, g.Error = r.def.Spec.Name, g.Next, textOf(trouble)
	if before := r.shown.Load(); before != nil {
		g.From = before.From
	}
	r.shown.Store(&g)
}

func (g *globals) snapshot() (all []telemetry.Global) {
	if g == nil {
		return nil
	}
	for def, r := range g.tables {
		all = append(all, *cmp.Or(r.shown.Load(), &telemetry.Global{Store: def.Spec.Name, Topic: def.Topic}))
	}
	slices.SortFunc(all, func(a, b telemetry.Global) int { return cmp.Compare(a.Store, b.Store) })
	return all
}

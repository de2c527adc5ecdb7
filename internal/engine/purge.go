package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/topics"
)

// purgeable is the committed offsets in repartition topics, below which records are of no more use.
type purgeable struct {
	mu      sync.Mutex
	offsets kadm.Offsets
	warned  bool
}

// note takes a task's committed positions.
func (l *purgeable) note(id checkpoint.Task, stage *plan.Stage, positions []checkpoint.Position) {
	for _, p := range positions {
		if p.Next != checkpoint.None && slices.ContainsFunc(stage.Inputs, func(t plan.Topic) bool { return t.Kind == plan.Repartition && t.In(id.App) == p.Topic }) {
			l.add(kadm.Offset{Topic: p.Topic, Partition: id.Partition, At: p.Next, LeaderEpoch: -1})
		}
	}
}

// add keeps the greater offset of a partition.
func (l *purgeable) add(o kadm.Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.offsets.Add(o)
}

// purge deletes the records that have been read. Those that it fails to are left for next time.
func (s *session) purge(ctx context.Context) {
	l := &s.purgeable
	l.mu.Lock()
	taken := l.offsets
	l.offsets = nil
	l.mu.Unlock()
	if len(taken) == 0 {
		return
	}
	// The request goes by name, and after a reset that is another topic's.
	err := s.survey(ctx, slices.Collect(maps.Keys(taken)))
	if err == nil {
		resp, failure := s.cluster.Admin.DeleteRecords(ctx, taken)
		err = cmp.Or(failure, resp.Error())
	}
	if err != nil {
		taken.Each(l.add)
	}
	if topics.Denied(err) && !l.warned {
		l.warned = true
		s.config.Log.Warn("repartition topics can't be purged and will grow; allow the app to delete from them", "error", err)
	}
}

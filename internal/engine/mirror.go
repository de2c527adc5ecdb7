package engine

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/topics"
)

// A task that commits to a database has its offsets copied to the group, for lag
// tools and for queries that look for its owner. No task ever starts from them.

// mirror copies the offsets that are new, outside any transaction. Those that it
// fails to are left for next time.
func (s *session) mirror(ctx context.Context) {
	select {
	case s.mirroring <- struct{}{}:
		defer func() { <-s.mirroring }()
	case <-ctx.Done():
		return
	}
	if s.mirrorDenied {
		return
	}
	// The identity comes first: once a task that is still here has a new owner, the group refuses it.
	as := topics.Member{Generation: -1}
	if s.member != nil {
		as = s.member.Identity()
	}
	var offsets kadm.Offsets
	taken := map[*runner]*checkpoint.Checkpoint{}
	for _, r := range s.selectRunners(all) {
		c := r.unmirrored.Load()
		if c == nil || r.passedOn.Load() {
			continue
		}
		taken[r] = c
		for _, p := range c.Inputs {
			if p.Next != checkpoint.None {
				offsets.Add(kadm.Offset{Topic: p.Topic, Partition: r.id.Partition, At: p.Next, Metadata: p.Meta})
			}
		}
	}
	if len(offsets) == 0 {
		return
	}
	err := s.cluster.Commit(ctx, s.layout.App, as, offsets)
	if s.mirrorDenied = topics.Denied(err); err == nil {
		for r, c := range taken {
			r.unmirrored.CompareAndSwap(c, nil)
		}
	}
}

// passOn makes the last copy for runners that have stopped, and whose tasks go
// elsewhere. A later one could replace the next owner's.
func (s *session) passOn(ctx context.Context, runners []*runner) {
	if slices.ContainsFunc(runners, func(r *runner) bool { return r.unmirrored.Load() != nil }) {
		s.mirror(ctx)
	}
	for _, r := range runners {
		r.passedOn.Store(true)
	}
}

package engine

import (
	"context"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/topics"
)

// offsetLog is the committed positions that Kafka has yet to hear of.
type offsetLog struct {
	mu     sync.Mutex
	mirror kadm.Offsets // kept in a database, and copied to the group for lag tools
	purge  kadm.Offsets // in repartition topics, whose records below are of no more use

	mirrorDenied bool
	purgeWarned  bool
}

// note takes a task's committed positions.
func (l *offsetLog) note(id checkpoint.Task, stage *plan.Stage, positions []checkpoint.Position) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range positions {
		if p.Next == checkpoint.None {
			continue
		}
		offset := kadm.Offset{Topic: p.Topic, Partition: id.Partition, At: p.Next, LeaderEpoch: -1}
		if stage.Database != nil {
			offset.Metadata = p.Meta
			l.mirror.Delete(p.Topic, id.Partition) // or the greater would stay, even after a seek
			l.mirror.Add(offset)
		} else if slices.ContainsFunc(stage.Inputs, func(t plan.Topic) bool { return t.Kind == plan.Repartition && t.In(id.App) == p.Topic }) {
			l.purge.Add(offset)
		}
	}
}

// flush passes offsets to send, and keeps them for next time if that fails.
func (l *offsetLog) flush(offsets *kadm.Offsets, send func(kadm.Offsets) error) error {
	l.mu.Lock()
	taken := *offsets
	*offsets = nil
	l.mu.Unlock()
	if len(taken) == 0 {
		return nil
	}
	err := send(taken)
	if err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		taken.Each(func(o kadm.Offset) {
			if _, newer := offsets.Lookup(o.Topic, o.Partition); !newer {
				offsets.Add(o)
			}
		})
	}
	return err
}

func (s *session) publishOffsets(ctx context.Context, purge bool) {
	l := &s.offsets
	if !l.mirrorDenied {
		l.mirrorDenied = topics.Denied(l.flush(&l.mirror, func(offsets kadm.Offsets) error { return s.mirror(ctx, offsets) }))
	}
	if !purge {
		return
	}
	err := l.flush(&l.purge, func(offsets kadm.Offsets) error {
		resp, err := s.cluster.Admin.DeleteRecords(ctx, offsets)
		if err != nil {
			return err
		}
		return resp.Error()
	})
	if topics.Denied(err) && !l.purgeWarned {
		l.purgeWarned = true
		s.config.Log.Warn("repartition topics can't be purged and will grow; allow the app to delete from them", "error", err)
	}
}

// mirror commits offsets to the group outside any transaction. No task ever
// starts from them.
func (s *session) mirror(ctx context.Context, offsets kadm.Offsets) error {
	as := topics.Member{Generation: -1}
	if s.member != nil {
		as = s.member.Identity()
	}
	return s.cluster.Commit(ctx, s.layout.App, as, offsets)
}

// Package restore brings local stores up to what is committed.
package restore

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/penstock-go/penstock/internal/align"
	"github.com/penstock-go/penstock/internal/fetch"
	"github.com/penstock-go/penstock/internal/hook"
	"github.com/penstock-go/penstock/internal/statedb"
	"github.com/penstock-go/penstock/internal/topics"
	"github.com/penstock-go/penstock/internal/wire"
)

// Restorer follows topics into the local database.
type Restorer struct {
	Cluster *topics.Cluster
	Fetcher *fetch.Fetcher
	DB      *statedb.DB
	Log     *slog.Logger
}

// Changelog is the partition that a store follows.
type Changelog struct {
	Topic     topics.Topic
	Partition int32
	// Source tells this log from any other that has had its name.
	Source string
	// TombstoneLife is how long compaction keeps a delete.
	TombstoneLife time.Duration
}

// Logged brings a store up to its changelog. Call it after the task's offsets
// have been read: the log's end is then past everything that they cover.
//
// The goal is the high watermark. The last stable offset would not do, as a
// dead writer's open transaction can hold it below newer committed state.
func (r Restorer) Logged(ctx context.Context, store *statedb.Store, log Changelog) error {
	began := time.Now()
	start, err := r.Cluster.Offset(ctx, log.Topic.Name, log.Partition, topics.Start)
	if err != nil {
		return err
	}
	end, err := r.Cluster.Offset(ctx, log.Topic.Name, log.Partition, topics.End)
	if err != nil {
		return err
	}

	mark := store.Mark()
	if why := unusable(mark, log, start, end, began); why != "" {
		if mark.Source != "" {
			r.Log.Warn("rebuilding a local store", "changelog", log.Topic.Name, "partition", log.Partition, "because", why)
		}
		if err := store.Wipe(); err != nil {
			return err
		}
		mark = statedb.Mark{Source: log.Source, Next: start, Current: began}
	}
	from := mark.Next
	err = r.Fetcher.ReadTo(ctx, log.Topic, log.Partition, from, end, func(c align.Chunk) error {
		mark.Next = c.NextOffset
		defer hook.At(ctx, hook.Restoring)
		return r.DB.Apply(statedb.Update{Store: store, Batches: []wire.Batch{c.Batch}, Mark: mark})
	})
	if err != nil {
		return fmt.Errorf("restore: %w", err)
	}
	if from < end {
		r.Log.Debug("restored a store", "changelog", log.Topic.Name, "partition", log.Partition, "from", from, "to", mark.Next, "took", time.Since(began))
	}
	mark.Current = began
	return r.DB.Apply(statedb.Update{Store: store, Mark: mark})
}

// unusable returns why a store can't go on from its mark, if it can't.
func unusable(mark statedb.Mark, log Changelog, start, end int64, now time.Time) string {
	switch {
	case mark.Source != log.Source:
		return "it was built from another topic or cluster"
	case mark.Next < start || mark.Next > end:
		return fmt.Sprintf("it stands at offset %d, and the changelog runs from %d to %d", mark.Next, start, end)
	case end-mark.Next > 1 && now.Sub(mark.Current) > log.TombstoneLife: // one offset is only its own last marker
		return "it has been away for longer than deletes are kept"
	}
	return ""
}

// Local returns the mark from which a task's local stores are replayed up to
// its committed offset. Stores that disagree, or are ahead because the
// committer went back in time, start again from the offset first. They are left
// as they are if the mark is below start, where the input's log now begins.
func Local(stores []*statedb.Store, source string, first, committed, start int64) (statedb.Mark, error) {
	mark := stores[0].Mark()
	usable := mark.Source == source && first <= mark.Next && mark.Next <= committed
	for _, s := range stores[1:] {
		other := s.Mark()
		usable = usable && other.Source == source && other.Next == mark.Next
	}
	if usable {
		return mark, nil
	}
	mark = statedb.Mark{Source: source, Next: first}
	for _, s := range stores {
		if first < start {
			break
		}
		if err := s.Wipe(); err != nil {
			return mark, err
		}
	}
	return mark, nil
}

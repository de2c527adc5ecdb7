package stream

import (
	"context"
	"time"

	"github.com/penstock-go/penstock/internal/engine"
	"github.com/penstock-go/penstock/internal/plan"
)

// Target is a place in a partition, to start at or to seek to.
type Target struct{ target plan.Target }

// The targets that need no argument.
var (
	// Earliest is the first record that the partition still has. It is the zero Target.
	Earliest = Target{}
	// Latest is the end of the partition, or its first transaction that is still open.
	Latest = Target{plan.Target{Kind: plan.Latest}}
	// Nowhere, as a start, makes it an error that nothing is committed.
	Nowhere = Target{plan.Target{Kind: plan.Nowhere}}
)

// AtTime is the first record whose Kafka timestamp is t or later, or else [Latest].
func AtTime(t time.Time) Target {
	return Target{plan.Target{Kind: plan.AtTime, At: max(t.UnixMilli(), 0)}}
}

// AtOffset is an offset, which must be in the partition or at its end.
func AtOffset(offset int64) Target { return Target{plan.Target{Kind: plan.AtOffset, At: offset}} }

// String describes the target.
func (t Target) String() string { return t.target.String() }

// Seek says where one partition is to be read from.
type Seek struct {
	Topic     string
	Partition int32
	To        Target
	// Reapply consents to going back although state was made from the topic.
	// State and event time stay as they are, so records count a second time, or
	// are late.
	Reapply bool
}

// ErrNotAssigned says that the instance does not have a partition, or lost it
// before it had done what was asked.
var ErrNotAssigned = engine.ErrNotAssigned

// Seek commits the work done so far, and then a new position, wherever the
// partition's offsets are kept. Once it returns nil the position is durable.
// Results of records that are read again are written again.
//
// It waits for the partition's task, so that task's own steps must not call it.
// A [Listener] may, with the context that it was given.
func (a *App) Seek(ctx context.Context, s Seek) error {
	return a.engine().Seek(ctx, engine.Seek{Topic: s.Topic, Partition: s.Partition, To: s.To.target, Reapply: s.Reapply})
}

// Package checkpoint is the contract between Penstock's runtime and the places
// that it commits to. A [Committer] stores a task's results and input offsets
// in one atomic write; that is the whole of exactly-once.
//
// Package txn implements it for Kafka, postgres and pebblesink for databases.
// Package checkpointtest checks an implementation of your own.
package checkpoint

import (
	"context"
	"errors"
	"fmt"

	"github.com/penstock-go/penstock/processor"
)

// Task is one partition number of one stage of a topology.
type Task struct {
	App string
	// Stage is for display. It may change when the topology is edited, so
	// offsets are stored by app, topic and partition.
	Stage     string
	Partition int32
	// Topics are the task's inputs. It reads Partition of each.
	Topics []string
}

// String returns the task as errors and logs give it.
func (t Task) String() string { return fmt.Sprintf("%s/%d", t.Stage, t.Partition) }

// None is the [Position.Next] of an input with nothing committed.
const None = -1

// Position is how far a task has come in one input.
type Position struct {
	Topic string
	// Next is the offset of the first record not yet processed, or [None].
	Next int64
	// Meta is a short line of ASCII in which the runtime keeps event time and
	// the identity of the topic. A committer stores it unread.
	Meta string
}

// Checkpoint is how far a task has come.
type Checkpoint struct {
	// Owner identifies one call of [Committer.Open]. Only the latest may commit.
	Owner int64
	// Inputs has a position for each of the task's topics, in their order.
	Inputs []Position
}

// Write is one sink's share of an epoch, in a type that its committer knows.
// It shares no memory with the task, and a committer does not change it.
type Write interface {
	// Len returns the number of rows or records.
	Len() int
}

// Epoch is the work that a task did between two checkpoints.
type Epoch struct {
	Task     Task
	From, To Checkpoint
	Writes   []Write
	// Dead are the dead letters, which commit with the rest.
	Dead []processor.Error
	// Parts lets [Epoch.Sift] find the rows that a database rejects. It is
	// nil for an epoch that can't be divided.
	Parts Parts
	// Owned, unless nil, reports whether the task is still assigned to this
	// process. Committers that fence by Owner alone can ignore it.
	Owned func() bool
}

// Committer makes epochs take effect exactly once. Its methods are safe for
// concurrent use. Failures that will pass, such as a server that is down, are
// marked with [processor.Transient]; the runtime then opens the task again.
type Committer interface {
	// Open fences every earlier owner of t and returns its committed
	// checkpoint. It first settles any commit whose outcome is unknown: no
	// epoch of an earlier owner takes effect after Open returns.
	Open(ctx context.Context, t Task) (Checkpoint, error)

	// Read returns t's committed positions, and fences nobody.
	Read(ctx context.Context, t Task) ([]Position, error)

	// Commit writes the results, dead letters and To positions of all epochs,
	// or of none. Epochs of one task come in order, each starting where the
	// last ended. Commit returns [ErrFenced] unless each task's first From is
	// what is stored, owner included.
	//
	// An error that wraps [ErrUnknown] says that the write may have happened.
	// Any other says that it has not and never will. After either, the tasks
	// must be opened again.
	Commit(ctx context.Context, epochs []Epoch) error
}

var (
	// ErrFenced says that the task has another owner, or that its stored
	// offsets are not the ones that this owner last saw.
	ErrFenced = errors.New("fenced")
	// ErrUnknown says that a commit may or may not have happened.
	ErrUnknown = errors.New("commit outcome unknown")
)

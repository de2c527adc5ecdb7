// Package processor holds what user code sees of a running task: records,
// the errors that they cause, and the interface of a hand-written step.
//
// Give a [Processor], or a [Func], to stream.Stream.Process, which has examples. It
// gets each [Record] with a [Context], through which it emits results and reaches
// its stores. One that is [Timed] can also set timers.
//
// An error from any step's function becomes an [Error], which names the record
// and stops the app or is kept as a dead letter. Mark one with [Transient] to have
// the record tried again instead.
package processor

import (
	"fmt"
	"time"
)

// Header is a Kafka record header. A nil Value is null, which is not empty.
type Header struct {
	Key   string
	Value []byte
}

// Position is the place of one record in Kafka.
type Position struct {
	Topic     string
	Partition int32
	Offset    int64
}

// String returns the position as errors and logs give it.
func (p Position) String() string {
	return fmt.Sprintf("topic %q partition %d offset %d", p.Topic, p.Partition, p.Offset)
}

// Record is a decoded record on its way through a topology.
type Record[K, V any] struct {
	Key   K
	Value V
	// NullKey is set when the record has no key. Key is then zero.
	NullKey bool
	// Tombstone is set when the value is null, which deletes the key from
	// tables and sinks. Value is then zero.
	Tombstone bool
	// Time is the record's event time, in whole milliseconds.
	Time    time.Time
	Headers []Header
	// Source is the input record that caused this one. For a table's update
	// it is the last record that the task read before it sent the update.
	Source Position
}

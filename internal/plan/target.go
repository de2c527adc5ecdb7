package plan

import (
	"fmt"
	"time"
)

// Target is a place in a partition's log. The zero value is its beginning.
type Target struct {
	Kind TargetKind
	// At is the offset, or the time in Unix milliseconds.
	At int64
}

// TargetKind is how a [Target] names its place.
type TargetKind int

// The kinds of target.
const (
	Earliest TargetKind = iota
	Latest
	AtTime
	AtOffset
	Nowhere
)

// String returns the target as errors and logs give it.
func (t Target) String() string {
	switch t.Kind {
	case AtTime:
		return time.UnixMilli(t.At).UTC().Format(time.RFC3339Nano)
	case AtOffset:
		return fmt.Sprintf("offset %d", t.At)
	}
	return [...]string{Earliest: "the beginning", Latest: "the end", Nowhere: "nowhere"}[t.Kind]
}

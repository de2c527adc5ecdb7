package stream

import (
	"context"
	"errors"
	"fmt"

	"github.com/penstock-go/penstock/internal/opaque"
	"github.com/penstock-go/penstock/internal/query"
	"github.com/penstock-go/penstock/store"
)

// NotHereError says that this instance can't answer a query now. Ask the owner or,
// if there is none, try again soon.
type NotHereError struct {
	Store string
	// Partition is -1 while the app is not running, or still starting.
	Partition int32
	// Owner is the [Config.Advertise] of the instance that last opened the task.
	// It is empty if that is this one, which is then restoring the task or giving it up.
	Owner string
	// Cause is why the owner could not be looked up, if it could not.
	Cause error
}

// Error says where the partition is.
func (e *NotHereError) Error() string {
	partition := fmt.Sprintf("partition %d of store %q", e.Partition, e.Store)
	switch {
	case e.Partition < 0:
		return "the app can't answer queries, as it is starting or not running"
	case e.Cause != nil:
		return fmt.Sprintf("%s is not here, and its owner is unknown: %v", partition, e.Cause)
	case e.Owner == "":
		return partition + " is moving or being restored, or its owner has no Config.Advertise"
	}
	return fmt.Sprintf("%s is at %q", partition, e.Owner)
}

// Unwrap returns the cause.
func (e *NotHereError) Unwrap() error { return e.Cause }

func queryError(err error) error {
	if elsewhere, ok := errors.AsType[*query.NotHere](err); ok {
		return (*NotHereError)(elsewhere)
	}
	return err
}

// Location is where one partition of a store is.
type Location struct {
	Partition int32
	// Owner is an instance's [Config.Advertise], or empty as in [NotHereError].
	Owner string
	// Here says that this instance runs the partition, and answers for it.
	Here bool
}

// Locate returns where the store has, or would have, k.
func (a *App) Locate[K, V any](ctx context.Context, d store.Def[K, V], k K) (Location, error) {
	r, err := open(ctx, a, d, nil)
	if err != nil {
		return Location{}, queryError(err)
	}
	at, err := r.Locate(ctx, k)
	return Location(at), err
}

// Locations returns where each partition of a store is. Scanning each one with
// [InPartition] gives all rows once or an error, even while tasks move.
func (a *App) Locations(ctx context.Context, of store.Ref) (all []Location, err error) {
	found, err := a.engine().Queries().Locations(ctx, opaque.Open(of))
	for _, at := range found {
		all = append(all, Location(at))
	}
	return all, queryError(err)
}

// Peers returns the [Config.Advertise] of each instance that has tasks, this one
// too, in order. One that has died is listed until its tasks have new owners.
func (a *App) Peers(ctx context.Context) ([]string, error) {
	peers, err := a.engine().Queries().Peers(ctx)
	return peers, queryError(err)
}

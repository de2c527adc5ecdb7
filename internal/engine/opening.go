package engine

import (
	"context"
	"time"

	"github.com/penstock-go/penstock/internal/calls"
	"github.com/penstock-go/penstock/internal/commit"
	"github.com/penstock-go/penstock/internal/fetch"
	"github.com/penstock-go/penstock/internal/query"
	"github.com/penstock-go/penstock/internal/statedb"
	"github.com/penstock-go/penstock/internal/task"
)

// opening is a task between its open and its first failure.
type opening struct {
	*runner
	task        *task.Task
	cursors     []*fetch.Cursor
	stores      map[string]*statedb.Store
	localSource string // of the stores, if they are local
	offer       *query.Offer
	line        *commit.Line
	share       *share
	caller      *calls.Caller
	stopCalls   context.CancelFunc
	alarm       *time.Timer // nudges the runner

	settled   int           // committed epochs that the task has been told of
	began     time.Time     // of the open epoch's first work; zero while it has none
	sealed    time.Time     // when the last epoch was
	worked    time.Duration // on the open epoch
	behind    bool          // it has filled an epoch since its input last ran dry
	awaited   *fetch.Cursor
	waitSince time.Time
	verified  time.Time // when the committer was last seen to agree
}

func (o *opening) close() {
	o.offer.Withdraw()
	o.stopCalls()
	defer o.caller.Wait()
	o.line.Close()
	o.report.enter(Assigned)
	for _, c := range o.cursors {
		c.Close()
	}
	o.share.leave()
	o.epochBytes.Store(0)
}

package engine

import (
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/penstock-go/penstock/internal/plan"
)

// budget divides the app's memory. Tasks share their parts of it, so the total
// does not depend on how many there are. What is left over is for requests and
// decompression.
type budget struct {
	queues   int // records fetched and not yet processed
	epochs   int // results not yet committed
	database int // changes on their way to disk
	caches   int // decoded state, and Pebble's cache once that does not all fit
	spare    int // that epochs of large records may take beyond their part
	cores    int

	beside atomic.Int64 // bytes that Pebble and restores take from the caches
	tasks  atomic.Int64 // running now
	cached atomic.Int64 // bytes in their caches
	// caching counts the tasks whose caches hold anything much.
	caching atomic.Int64
	behind  atomic.Int64 // tasks that have more to read
	load    atomic.Int64 // of all tasks, in thousandths
	pending atomic.Int64 // bytes in their sealed epochs
	records atomic.Int64 // bytes of one record of each
}

func newBudget(memory int, p plan.Plan) *budget {
	percent := func(n int) int { return memory / 100 * n }
	b := &budget{queues: percent(10), epochs: percent(50), caches: percent(15), spare: percent(20), cores: runtime.GOMAXPROCS(0)}
	switch {
	case len(p.Globals) > 0, slices.ContainsFunc(p.Stages, func(s *plan.Stage) bool { return len(s.Stores) > 0 }):
		b.queues, b.epochs, b.database, b.caches = percent(4), percent(9), percent(10), percent(61)
	case len(p.Databases()) > 0: // rows are guessed at, and a driver makes copies of its own
		b.epochs = percent(32)
	}
	return b
}

// What a task needs however small its share. The caches make room for it.
const (
	taskBytes = 72 << 10
	minEpoch  = 8 << 10
	// epochCopies is how many epochs' worth a task holds, with room to grow.
	epochCopies = 4
	// recordCopies is how often a record is in memory on its way through a task.
	recordCopies = 6
)

// cacheRoom returns what is left for the caches of all tasks.
func (b *budget) cacheRoom() int {
	tasks := int(b.tasks.Load())
	taken := tasks*taskBytes + epochCopies*max(tasks*minEpoch-b.epochs/2, 0) + recordCopies*int(b.records.Load())
	return max(b.caches-taken-int(b.beside.Load()), 0)
}

// unused returns what the caches are far from needing. Queues and epochs borrow a
// part of it, since larger fetches and transactions cost less for each record.
func (b *budget) unused() int { return max(b.cacheRoom()-int(b.cached.Load())-b.spare, 0) }

// crowded reports whether all tasks must wait for commits. An epoch holds at least
// one record, so many tasks with large ones can outgrow any share.
func (b *budget) crowded() bool { return int(b.pending.Load()) > b.epochs+b.spare }

package engine

import "github.com/penstock-go/penstock/internal/task"

// share is one running task's place in the budget.
type share struct {
	*budget
	noted usage
	// lanes says that other tasks commit while this one does.
	lanes bool
}

// usage is what one task takes.
type usage struct {
	cached   int     // bytes in its caches
	inFlight int     // bytes in its sealed epochs
	record   int     // bytes of one of the records that it reads
	load     float64 // as [task.Task.Load] has it
	behind   bool    // it has more to read
}

func (b *budget) join() *share {
	b.tasks.Add(1)
	return &share{budget: b}
}

func (s *share) leave() {
	s.note(usage{})
	s.tasks.Add(-1)
}

// note replaces the task's part of the budget's sums.
func (s *share) note(now usage) {
	was := s.noted
	s.cached.Add(int64(now.cached - was.cached))
	s.caching.Add(int64(min(now.cached, 1) - min(was.cached, 1)))
	s.pending.Add(int64(now.inFlight - was.inFlight))
	s.records.Add(int64(now.record - was.record))
	s.load.Add(int64(1000*now.load) - int64(1000*was.load))
	if now.behind && !was.behind {
		s.behind.Add(1)
	} else if was.behind && !now.behind {
		s.behind.Add(-1)
	}
	s.noted = now
}

// maxLoad is how many times its limit an Async step's calls may run ahead of slow
// ones. Tasks share it as they do the caches.
const maxLoad = 8

// limits returns the task's limits, and how many bytes it may have in flight and still go on.
func (s *share) limits() (_ task.Limits, inFlight int) {
	tasks, spare := max(s.tasks.Load(), 1), maxLoad-float64(s.load.Load())/1000
	epoch, inFlight := s.epochLimits()
	return task.Limits{Epoch: epoch, Cache: s.cacheLimit(), Recheck: s.recheck, Load: max(maxLoad/float64(tasks), s.noted.load+spare/float64(tasks))}, inFlight
}

// epochLimits returns how large the open epoch may grow, and how many bytes may be
// in flight meanwhile. As a rule a task fills one epoch while another commits. Where
// other tasks can keep the cores busy instead, it has one of twice the size, which
// halves how often a database must update the rows that every epoch touches.
func (s *share) epochLimits() (open, inFlight int) {
	tasks := int(max(s.tasks.Load(), 1))
	half := min(max((s.epochs+s.unused()/4)/(2*tasks), minEpoch), 12<<20)
	if s.lanes && int(s.behind.Load()) >= 2*s.cores {
		return 2 * half, half / 2
	}
	return half, half * 3 / 2
}

// cacheLimit lets a task's caches use what other tasks leave. They are sure of an equal part.
func (s *share) cacheLimit() int {
	room, caching := s.cacheRoom(), int(max(s.caching.Load(), 1))
	held, free := s.noted.cached, room-int(s.cached.Load())
	// Tasks hear of each other's growth late, so each takes only a part of what is free.
	return max(room/caching, held+min(free, free/caching))
}

// recheck is [task.Limits.Recheck].
func (s *share) recheck(cached int) int {
	now := s.noted
	now.cached = cached
	s.note(now)
	return s.cacheLimit()
}

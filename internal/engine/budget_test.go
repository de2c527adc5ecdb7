package engine

import (
	"testing"

	"github.com/penstock-go/penstock/internal/task"
)

func (s *share) limitsAt(now usage) task.Limits {
	s.note(now)
	limits, _ := s.limits()
	return limits
}

// A hash table doubles in one step, which is more than a task's part of what is free.
func TestCacheIsNotCutWhileAllFit(t *testing.T) {
	b := &budget{caches: 100 + 2*taskBytes, epochs: 4 * minEpoch}
	large, small := b.join(), b.join()
	small.note(usage{cached: 10})
	limits := large.limitsAt(usage{cached: 60})
	if limits.Cache >= 85 || limits.Recheck(85) < 85 || limits.Recheck(95) != 90 {
		t.Errorf("beside 10 of 100, the limit is %d at 60, %d at 85 and %d at 95", limits.Cache, limits.Recheck(85), limits.Recheck(95))
	}
}

func TestTasksShareTheCallsAhead(t *testing.T) {
	b := &budget{}
	var shares []*share
	for range 100 {
		shares = append(shares, b.join())
	}
	loads, total := make([]float64, len(shares)), 0.0
	for range 1000 { // one busy task comes to have it all
		loads[0] = shares[0].limitsAt(usage{load: loads[0]}).Load
	}
	for range 1000 {
		for i, s := range shares[1:] {
			loads[i+1] = s.limitsAt(usage{load: loads[i+1]}).Load
		}
	}
	for _, load := range loads {
		total += load
	}
	if loads[0] < 0.99*maxLoad || loads[1] == 0 || total > 2*maxLoad {
		t.Errorf("the busy task has %.2f, another %.2f, and all %.2f", loads[0], loads[1], total)
	}
}

func TestLargeRecordsTakeRoomFromCachesAndWaitForCommits(t *testing.T) {
	const mib = 1 << 20
	b := &budget{caches: 100 * mib, epochs: 10 * mib, spare: 5 * mib}
	one, other := b.join(), b.join()
	before, sealed := one.limitsAt(usage{cached: 1}).Cache, usage{cached: 1, inFlight: 8 * mib, record: mib}
	if one.note(sealed); b.crowded() {
		t.Error("the tasks must not wait before both have sealed")
	}
	if other.note(usage{inFlight: 8 * mib, record: mib}); !b.crowded() {
		t.Error("the tasks must wait once both have sealed")
	}
	if lost := before - one.limitsAt(one.noted).Cache; lost != 2*recordCopies*mib {
		t.Errorf("the cache lost %d bytes", lost)
	}
	other.leave()
	if sealed.record = 0; one.limitsAt(sealed).Cache < before || b.crowded() {
		t.Error("a task that has left still takes room")
	}
}

func TestEpochsBorrowOnlyWhatTheCachesAreFarFromNeeding(t *testing.T) {
	const mib = 1 << 20
	b := &budget{caches: 100*mib + taskBytes, epochs: 4 * mib, spare: 20 * mib}
	s := b.join()
	for cached, want := range map[int]int{40 * mib: 7 * mib, 80 * mib: 2 * mib, 110 * mib: 2 * mib} {
		if limits := s.limitsAt(usage{cached: cached}); limits.Epoch != want || limits.Cache != 100*mib {
			t.Errorf("with %d bytes cached, an epoch may take %d and the cache %d; want %d and all its room", cached, limits.Epoch, limits.Cache, want)
		}
	}
}

func TestEpochsDoubleOnlyWhereOtherTasksKeepTheCoresBusy(t *testing.T) {
	const mib = 1 << 20
	for _, tc := range []struct {
		cores, behind int
		lanes         bool
		open          int
	}{{2, 4, true, 8 * mib}, {2, 4, false, 4 * mib}, {3, 4, true, 4 * mib}, {2, 1, true, 4 * mib}} {
		b := &budget{epochs: 32 * mib, cores: tc.cores}
		var s *share
		for i := range 4 {
			s = b.join()
			s.lanes = tc.lanes
			s.note(usage{behind: true})
			s.note(usage{behind: i < tc.behind})
		}
		if open, inFlight := s.epochLimits(); open != tc.open || open+inFlight != 10*mib {
			t.Errorf("%+v: %d bytes may be open and %d in flight, want 10 MiB together", tc, open, inFlight)
		}
	}
}

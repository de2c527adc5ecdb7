package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-go/penstock/internal/fetch"
)

// inSlots returns a test for the tasks that belong to some of the control partitions.
func (s *session) inSlots(slots []int32) func(taskKey) bool {
	return func(key taskKey) bool { return slices.Contains(slots, s.slotOf(key)) }
}

// Assigned implements [group.Owner].
func (s *session) Assigned(slots []int32) {
	s.telemetry.Rebalanced()
	s.assign(s.inSlots(slots))
	fetch.Signal(s.inherited)
}

func (s *session) assign(ours func(taskKey) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key := range s.tasks {
		if ours(key) && !s.stopping {
			s.runners[key] = s.startRunner(key, s.runners[key])
		}
	}
}

func (s *session) selectRunners(wanted func(taskKey) bool) (runners []*runner) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, r := range s.runners {
		if wanted(key) {
			runners = append(runners, r)
		}
	}
	return runners
}

func all(taskKey) bool { return true }

// Revoked implements [group.Owner].
func (s *session) Revoked(slots []int32) {
	deadline, cancel := context.WithTimeout(s.commits, s.config.StopTimeout)
	defer cancel()
	revoked := s.selectRunners(s.inSlots(slots))
	for _, r := range stop(deadline, revoked) {
		s.config.Log.Warn("a revoked task did not stop in time, and its work in flight is dropped", "task", r.id.String())
	}
	// The group waits, and a stop of the session must not cut this short.
	brief, cancel := context.WithTimeout(context.WithoutCancel(deadline), tick/2)
	defer cancel()
	s.passOn(brief, revoked)
}

// Lost implements [group.Owner].
func (s *session) Lost(slots []int32) {
	for _, r := range s.selectRunners(s.inSlots(slots)) {
		r.passedOn.Store(true)
		r.lose()
	}
}

// Failed implements [group.Owner]. It also takes the errors that end a task.
func (s *session) Failed(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopErr == nil && !errors.Is(err, errOutdated) {
		s.stopErr = err // for when the caller has ended the session already
	}
	s.end(err)
}

// stop has the runners commit what they have done, and returns those that had
// not finished by the deadline. None of them commits afterwards.
func stop(deadline context.Context, runners []*runner) (late []*runner) {
	runners = slices.DeleteFunc(slices.Clone(runners), func(r *runner) bool { return !r.owned.Load() })
	for _, r := range runners {
		r.finish()
	}
	for _, r := range runners {
		select {
		case <-r.done:
		case <-deadline.Done():
		}
		if r.lose(); !r.finished() {
			late = append(late, r)
		}
	}
	return late
}

// stopAll stops every runner, and leaves a fifth of the stop timeout for the
// rest of the session's end. Those that lost their tasks earlier may still have a
// commit in flight, which abort ends.
func (s *session) stopAll(abort context.CancelFunc) {
	s.mu.Lock()
	s.stopping = true
	s.mu.Unlock()
	deadline, cancel := context.WithTimeout(context.Background(), s.config.StopTimeout*7/10)
	defer cancel()
	for _, r := range stop(deadline, s.selectRunners(all)) {
		s.Failed(fmt.Errorf("task %v did not stop within Config.StopTimeout, %v; what it had not committed will be done again", r.id, s.config.StopTimeout))
	}
	grace, cancel := context.WithTimeout(context.Background(), min(s.config.StopTimeout/10, 1500*time.Millisecond))
	defer cancel()
	abort()
	for _, r := range s.selectRunners(all) {
		select {
		case <-r.done:
		case <-grace.Done(): // it is stuck in user code
		}
	}
}

package engine

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/penstock-go/penstock/internal/backoff"
	"github.com/penstock-go/penstock/processor"
)

// busy counts a runner's entries into user code and its returns, so it is odd
// while the runner is there.
type busy struct{ atomic.Int64 }

func (b *busy) enter() (leave func()) {
	b.Add(1)
	return func() { b.Add(1) }
}

// watch fails the session once a runner has spent the processing limit on one
// record. It counts its own looks and not the time, or a process that had been
// frozen would blame whichever record was in hand.
func (s *session) watch(ctx context.Context) {
	type sight struct{ busy, input, offset int64 }
	type spell struct {
		sight
		length time.Duration
	}
	period := min(s.config.ProcessingLimit/10, time.Second)
	var spells map[*runner]spell
	for backoff.Sleep(ctx, period) {
		before := spells
		spells = map[*runner]spell{}
		for _, r := range s.selectRunners(all) {
			for p := r.previous.Load(); p != nil; p = p.previous.Load() {
				r = p // it may be stuck since an earlier assignment
			}
			now := spell{sight: sight{r.busy.Load(), r.hand.Input.Load(), r.hand.Offset.Load()}}
			if now.busy%2 == 1 && now.sight == before[r].sight {
				now.length = before[r].length + period
			}
			if spells[r] = now; now.length < s.config.ProcessingLimit {
				continue
			}
			r.stuck(processor.Position{Topic: r.id.Topics[now.input], Partition: r.id.Partition, Offset: now.offset}, "process")
			return
		}
	}
}

// stuck gives the task up, so that it commits nothing if its code ever returns,
// and the session with it. An offset of -1 names no record.
func (r *runner) stuck(at processor.Position, step string) {
	err := fmt.Errorf("task %v has been stuck in user code for %v, so this instance gives up its tasks; mend the code, or raise Config.ProcessingLimit (max.poll.interval.ms)",
		r.id, r.config.ProcessingLimit)
	if at.Offset >= 0 {
		err = &processor.Error{Position: at, Step: step, Err: err}
	}
	r.lose()
	r.resigning.Store(true)
	r.Failed(err)
}

// Package backoff spaces out retries.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Backoff waits twice as long each time, from Min up to Max, with jitter.
type Backoff struct {
	Min, Max time.Duration
	last     time.Duration
}

// Next returns how long to wait before the next try.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(b.Min, 2*b.last), b.Max)
	return b.last - rand.N(b.last/4+1)
}

// Wait sleeps until the next try, and reports whether ctx is still alive.
func (b *Backoff) Wait(ctx context.Context) bool { return Sleep(ctx, b.Next()) }

// Reset makes the next wait the shortest again.
func (b *Backoff) Reset() { b.last = 0 }

// Retry calls try until it succeeds, fails with an error that again rejects, or
// ctx ends. It returns try's last error.
func (b Backoff) Retry(ctx context.Context, again func(error) bool, try func() error) error {
	for {
		if err := try(); err == nil || !again(err) || !b.Wait(ctx) {
			return err
		}
	}
}

// Sleep waits for d, and reports whether ctx is still alive.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

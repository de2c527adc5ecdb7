// Package calls runs the calls of Async steps, on goroutines that all tasks of a
// process share.
package calls

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"sync"
	"time"

	"github.com/penstock-go/penstock/internal/backoff"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/processor"
)

// Pool keeps each step's calls within its limit. The zero value is ready, and
// has goroutines only while it has calls.
type Pool struct {
	mu    sync.Mutex
	steps map[*task.Calls]*step
}

type step struct {
	ready   []job
	workers int
	// behind has an entry for each key with a call that is ready or running.
	behind map[string][]job
}

type job struct {
	*task.Call
	caller *Caller
}

// Caller makes the calls of one opening of one task.
type Caller struct {
	Pool *Pool
	// Context ends the calls that run, and drops those that wait.
	Context context.Context
	// Log names a topic so that no other app, or later topic, has the same name.
	Log func(topic string) string
	// Limit is how long a try may take before Stuck is told.
	Limit time.Duration
	Stuck func(*task.Call)
	// Retrying is told of each transient failure, and Done when a call has finished.
	Retrying func(*task.Call, error)
	Done     func()

	running sync.RWMutex // read-locked by each call
}

// Start queues a call.
func (c *Caller) Start(call *task.Call) {
	p := c.Pool
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.steps[call.Of]
	if s == nil {
		if s = (&step{behind: map[string][]job{}}); p.steps == nil {
			p.steps = map[*task.Calls]*step{}
		}
		p.steps[call.Of] = s
	}
	if call.Of.PerKey {
		waiting, taken := s.behind[call.Key]
		if taken {
			s.behind[call.Key] = append(waiting, job{call, c})
			return
		}
		s.behind[call.Key] = nil
	}
	if s.ready = append(s.ready, job{call, c}); s.workers < call.Of.Limit {
		s.workers++
		go p.work(s)
	}
}

// Wait returns once none of the calls is running. The context must have ended.
func (c *Caller) Wait() {
	c.running.Lock()
	defer c.running.Unlock()
}

func (p *Pool) work(s *step) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(s.ready) > 0 {
		j := s.ready[0]
		s.ready[0], s.ready = job{}, s.ready[1:]
		p.mu.Unlock()
		j.caller.run(j.Call)
		p.mu.Lock()
		if waiting := s.behind[j.Key]; len(waiting) > 0 {
			s.ready, s.behind[j.Key] = append(s.ready, waiting[0]), waiting[1:]
		} else {
			delete(s.behind, j.Key)
		}
	}
	s.workers--
}

// run tries until the call has an outcome. One that the context cut short has
// none: its error says nothing about the record.
func (c *Caller) run(call *task.Call) {
	if !c.running.TryRLock() {
		return
	}
	defer c.running.RUnlock()
	ctx := WithKey(c.Context, c.Log, call)
	wait := backoff.Backoff{Min: 20 * time.Millisecond, Max: 2 * time.Second}
	for ctx.Err() == nil {
		err := c.try(ctx, call)
		if ctx.Err() != nil {
			return
		}
		if !processor.IsTransient(err) {
			call.Finish(err)
			c.Done()
			return
		}
		c.Retrying(call, err)
		wait.Wait(ctx)
	}
}

func (c *Caller) try(ctx context.Context, call *task.Call) error {
	defer time.AfterFunc(c.Limit, func() { c.Stuck(call) }).Stop()
	if call.Of.Timeout == 0 {
		return task.Catch(func() error { return call.Try(ctx) })
	}
	deadline := time.Now().Add(call.Of.Timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	err := task.Catch(func() error { return call.Try(ctx) })
	if err != nil && !time.Now().Before(deadline) { // a connection's deadline may fire before the context's
		return processor.Transient(fmt.Errorf("no result within %v: %w", call.Of.Timeout, err))
	}
	return err
}

type keyOf struct{}

// WithKey returns a context for which [Key] gives the call's idempotency key.
// Services store those keys, so the way that they are made must not change.
func WithKey(ctx context.Context, log func(topic string) string, call *task.Call) context.Context {
	return context.WithValue(ctx, keyOf{}, func() string {
		sum := sha256.Sum256(fmt.Appendf(nil, "1 %s %s %d %d %d", call.Of.Name, log(call.Source.Topic), call.Source.Partition, call.Source.Offset, call.Index))
		return hex.EncodeToString(sum[:16])
	})
}

// Key returns the idempotency key of the call that got ctx, or nothing.
func Key(ctx context.Context) string {
	if key, ok := ctx.Value(keyOf{}).(func() string); ok {
		return key()
	}
	return ""
}

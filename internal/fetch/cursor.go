package fetch

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/align"
	"github.com/penstock-go/penstock/internal/topics"
	"github.com/penstock-go/penstock/internal/wire"
)

// What a cursor has for its reader.
const (
	lagging int32 = iota // nothing yet, but the broker may have more
	ready                // a chunk, or an error
	blocked              // nothing until an open transaction ends
	idle                 // nothing: this is the end of the log
)

// Cursor is the queue of one partition. One goroutine reads it.
type Cursor struct {
	fetcher   *Fetcher
	topic     topics.Topic
	partition int32
	wake      chan<- struct{}
	state     atomic.Int32
	end       atomic.Int64 // the high watermark, or -1

	// The last answer was asked for at sawEnd, in Unix milliseconds, and came at heard.
	sawEnd atomic.Int64
	heard  atomic.Pointer[time.Time]

	// The reader's own: the chunk that it took last.
	reading  int
	inflated []byte

	// Guarded by the fetcher's lock.
	lane      *lane // nil while the leader is being looked up
	leader    topics.Leader
	next      int64 // the offset to fetch
	stable    int64 // the last stable offset, or -1 if it may be out of date
	queue     []align.Chunk
	queued    int
	batchSize int       // the largest of the last answer
	paused    time.Time // since when it is left out of requests
	awaited   bool
	err       error
	closed    bool
}

// Take implements [align.Source].
func (c *Cursor) Take() (align.Chunk, bool, error) {
	if c.reading == 0 && c.state.Load() != ready {
		return align.Chunk{}, false, nil
	}
	if c.reading > 64<<10 {
		// Busy tasks would otherwise hold up each step of a commit for a time slice each.
		runtime.Gosched()
	}
	c.recycle()
	chunk, ok, err := c.pop()
	if ok && chunk.Codec != wire.Uncompressed {
		f := c.fetcher
		if c.inflated, err = f.decompressor.Decompress(chunk.Data, kgo.CompressionCodecType(chunk.Codec)); err != nil {
			return chunk, false, fmt.Errorf("decompress a batch: %w", err)
		}
		chunk.Data, chunk.Codec = c.inflated, wire.Uncompressed
		f.mu.Lock()
		f.held += len(c.inflated)
		f.mu.Unlock()
		c.reading += len(c.inflated)
	}
	return chunk, ok, err
}

func (c *Cursor) recycle() {
	if c.inflated != nil {
		buffers{}.PutDecompressBytes(c.inflated)
		c.inflated = nil
	}
}

func (c *Cursor) pop() (chunk align.Chunk, ok bool, err error) {
	f := c.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	f.release(c.reading)
	c.reading = 0
	if len(c.queue) == 0 {
		return chunk, false, c.err
	}
	chunk, c.queue[0], c.queue = c.queue[0], align.Chunk{}, c.queue[1:]
	c.reading = weight(chunk)
	c.queued -= c.reading
	c.resume()
	c.publish()
	return chunk, true, nil
}

// weight returns the memory that a queued chunk holds.
func weight(c align.Chunk) int { return len(c.Data) + 128 }

// wants reports whether the cursor belongs in the next request.
func (c *Cursor) wants() bool {
	return c.err == nil && c.queued <= c.fetcher.share()/2 && (c.awaited || !c.fetcher.full())
}

func (c *Cursor) resume() {
	if !c.paused.IsZero() && c.lane != nil && c.wants() {
		c.lane.poke()
	}
}

func (c *Cursor) publish() {
	switch {
	case len(c.queue) > 0 || c.err != nil:
		c.state.Store(ready)
	case c.stable < 0 || c.next < c.stable:
		c.state.Store(lagging)
	case c.next < c.end.Load():
		c.state.Store(blocked)
	default:
		c.state.Store(idle)
	}
}

// notify publishes the cursor's state, and wakes its reader if that is news.
func (c *Cursor) notify() {
	before := c.state.Load()
	if c.publish(); c.state.Load() != before {
		Signal(c.wake)
	}
}

func (c *Cursor) fail(err error) {
	c.err = err
	c.notify()
}

// Idle implements [align.Source].
func (c *Cursor) Idle() bool { return c.state.Load() == idle }

// SawEnd returns a moment at which the log had no more, while the cursor is idle.
func (c *Cursor) SawEnd() int64 { return c.sawEnd.Load() }

// Doubt makes an idle cursor wait for a new answer if its last is overdue: the
// broker hangs, or this process has been frozen.
func (c *Cursor) Doubt(now time.Time) {
	if c.Idle() && now.Sub(*c.heard.Load()) > 3*longestPoll {
		c.fetcher.mu.Lock()
		defer c.fetcher.mu.Unlock()
		c.stable = -1
		c.publish()
	}
}

// Dry reports whether the broker has nothing more that may be read yet.
func (c *Cursor) Dry() bool { return c.state.Load() >= blocked }

// End returns the partition's high watermark as last seen, or -1.
func (c *Cursor) End() int64 { return c.end.Load() }

// Paused reports whether the queue is too full to fetch for.
func (c *Cursor) Paused() bool {
	c.fetcher.mu.Lock()
	defer c.fetcher.mu.Unlock()
	return !c.paused.IsZero() && c.queued > 0
}

// Await says whether the reader holds records of other inputs that it can't use
// before this one's arrive. The cursor then fetches even if the budget is spent.
func (c *Cursor) Await(on bool) {
	c.fetcher.mu.Lock()
	defer c.fetcher.mu.Unlock()
	c.awaited = on
	c.resume()
}

// Close drops the queue.
func (c *Cursor) Close() {
	c.recycle()
	f := c.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cursors = slices.DeleteFunc(f.cursors, func(other *Cursor) bool { return other == c })
	f.release(c.queued + c.reading)
	c.closed, c.queue, c.queued, c.reading = true, nil, 0, 0
	if c.lane != nil {
		c.lane.poke() // another cursor may be waiting for its turn at this partition
	}
}

// ReadTo passes visit a partition's committed records from one offset until
// another is reached. It waits for any transaction that is open below that.
func (f *Fetcher) ReadTo(ctx context.Context, topic topics.Topic, partition int32, from, until int64, visit func(align.Chunk) error) error {
	if from >= until {
		return nil
	}
	wake := make(chan struct{}, 1)
	c := f.Open(topic, partition, from, wake)
	defer c.Close()
	for ctx.Err() == nil {
		chunk, ok, err := c.Take()
		if err != nil {
			return fmt.Errorf("read topic %q partition %d at offset %d: %w", topic.Name, partition, from, err)
		}
		if !ok {
			select {
			case <-wake:
			case <-ctx.Done():
			}
			continue
		}
		if err := visit(chunk); err != nil {
			return err
		}
		if from = chunk.NextOffset; from >= until {
			return nil
		}
	}
	return ctx.Err()
}

package fetch

import (
	"context"
	"fmt"
	"time"

	"github.com/penstock-go/penstock/internal/align"
	"github.com/penstock-go/penstock/internal/topics"
	"github.com/penstock-go/penstock/processor"
)

// stalled outlasts a dead writer's transaction under default settings.
const stalled = 30 * time.Second

// ReadTo passes visit a partition's committed records from one offset until
// another is reached. It waits for any transaction that is open below that,
// and gives up with a transient error if that takes long.
func (f *Fetcher) ReadTo(ctx context.Context, topic topics.Topic, partition int32, from, until int64, visit func(align.Chunk) error) error {
	if from >= until {
		return nil
	}
	wake := make(chan struct{}, 1)
	c := f.open(&Cursor{topic: topic, partition: partition, wake: wake, next: from, hurried: true})
	defer c.Close()
	for ctx.Err() == nil {
		chunk, ok, err := c.Take()
		if !ok && err == nil {
			select {
			case <-wake:
				continue
			case <-ctx.Done():
				continue
			case <-time.After(stalled):
				err = processor.Transient(fmt.Errorf("nothing came for %v: %s", stalled, c.WhyBehind()))
			}
		}
		if err != nil {
			return fmt.Errorf("read topic %q partition %d at offset %d: %w", topic.Name, partition, from, err)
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

// WhyBehind says why a reader that waits for the cursor gets nothing.
func (c *Cursor) WhyBehind() string {
	switch trouble := c.Trouble(); {
	case trouble != nil:
		return trouble.Error()
	case c.Idle():
		return "its writers are behind, or not running"
	case c.Dry():
		return "a transaction is open on it"
	}
	return "its broker is slow"
}

package txn

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/processor"
)

// A dead letter is the original record with these headers after its own. Their
// values are text.
var deadHeaders = [...]string{
	"penstock.dead.version", "penstock.dead.topic", "penstock.dead.partition", "penstock.dead.offset",
	"penstock.dead.step", "penstock.dead.cause", "penstock.dead.time",
}

const (
	deadVersion = "1"
	// maxCause keeps a long cause from making a dead letter too large to write.
	maxCause = 8 << 10
)

func (c *Committer) deadLetters(ctx context.Context, e checkpoint.Epoch) (*wire.Run, error) {
	name := c.config.DeadLetterTopic
	if name == "" {
		return nil, fmt.Errorf("task %v has dead letters, and Config.DeadLetterTopic is not set", e.Task)
	}
	topic, err := c.client.cluster.Topic(ctx, name)
	if err != nil {
		return nil, err
	}
	limit, err := c.client.limit(ctx, name)
	if err != nil {
		return nil, err
	}
	b := wire.Builder{Limit: limit}
	now := time.Now().UnixMilli() // so that the letter of an old record is kept as long as any
	var own []processor.Header
	for _, d := range e.Dead {
		cause := fmt.Sprint(d.Err)
		cause = strings.ToValidUTF8(cause[:min(len(cause), maxCause)], "\uFFFD")
		stamp := ""
		if !d.Time.IsZero() {
			stamp = strconv.FormatInt(d.Time.UnixMilli(), 10)
		}
		own = append(own[:0], d.Headers...)
		for i, value := range [len(deadHeaders)]string{deadVersion, d.Topic, strconv.Itoa(int(d.Partition)), strconv.FormatInt(d.Offset, 10), d.Step, cause, stamp} {
			own = append(own, processor.Header{Key: deadHeaders[i], Value: []byte(value)})
		}
		headers := wire.EncodeHeaders(own)
		if err := fits(d.Key, d.Value, headers, name, limit); err != nil {
			return nil, fmt.Errorf("%v: set aside as a dead letter: %w", d.Position, err)
		}
		b.Append(now, d.Key, d.Value, headers)
	}
	return &wire.Run{Topic: name, Partition: e.Task.Partition % topic.Partitions(), Limit: limit, Batches: b.Finish()}, nil
}

// fits lets a record through that is small enough only when compressed, since
// that may be how it got into the input.
func fits(key, value []byte, headers wire.Headers, topic string, limit int) error {
	err := wire.CheckSize(len(key)+len(value)+len(headers), topic, limit)
	if err == nil {
		return nil
	}
	alone := wire.Builder{Limit: limit}
	alone.Append(0, key, value, headers)
	if packed, _ := wire.Pack(alone.Finish(), limit); wire.CheckSize(len(packed[0].Data), topic, limit) == nil {
		return nil
	}
	return err
}

// ErrNotDeadLetter is the error for a record that some other program wrote.
var ErrNotDeadLetter = errors.New("not a dead letter")

// ParseDeadLetter returns the failure that a record of a dead-letter topic
// holds. Its Err has only the text of the cause.
func ParseDeadLetter(r *kgo.Record) (processor.Error, error) {
	own := len(r.Headers) - len(deadHeaders)
	var values [len(deadHeaders)]string
	for i, name := range deadHeaders {
		if own < 0 || r.Headers[own+i].Key != name {
			return processor.Error{}, fmt.Errorf("the record at offset %d is %w: it lacks header %s", r.Offset, ErrNotDeadLetter, name)
		}
		values[i] = string(r.Headers[own+i].Value)
	}
	if values[0] != deadVersion {
		return processor.Error{}, fmt.Errorf("the dead letter at offset %d has format %q, and this release reads %s", r.Offset, values[0], deadVersion)
	}
	partition, err1 := strconv.ParseInt(values[2], 10, 32)
	offset, err2 := strconv.ParseInt(values[3], 10, 64)
	if err := errors.Join(err1, err2); err != nil {
		return processor.Error{}, fmt.Errorf("the dead letter at offset %d has a bad position: %w", r.Offset, err)
	}
	letter := processor.Error{
		Topic: values[1], Partition: int32(partition), Offset: offset,
		Step: values[4], Err: errors.New(values[5]), Key: r.Key, Value: r.Value,
	}
	if values[6] != "" {
		millis, err := strconv.ParseInt(values[6], 10, 64)
		if err != nil {
			return processor.Error{}, fmt.Errorf("the dead letter at offset %d has a bad time: %w", r.Offset, err)
		}
		letter.Time = time.UnixMilli(millis).UTC()
	}
	for _, h := range r.Headers[:own] {
		letter.Headers = append(letter.Headers, processor.Header(h))
	}
	return letter, nil
}

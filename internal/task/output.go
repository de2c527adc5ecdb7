package task

import (
	"errors"
	"fmt"
	"math"

	"github.com/penstock-go/penstock/internal/wire"
)

// MaxOutput is how many bytes one input record may cause. It must fit one
// epoch, as a record commits whole or not at all.
const MaxOutput = 32 << 20

var errMaxOutput = fmt.Errorf("one record caused more than %d MiB of output", MaxOutput>>20)

// output is the Kafka records of the open epoch. Those of the record being
// processed are staged, so that they can be dropped if it fails.
type output struct {
	writers []*Writer
	size    int

	caused      int
	staged      []stagedRecord
	stagedBytes []byte
}

type stagedRecord struct {
	to                  *wire.Builder
	time                int64
	key, value, headers int32 // lengths, or -1 for null
}

// Writer is a task's way to one topic.
type Writer struct {
	task     *Task
	name     string
	topic    Topic
	builders map[int32]*wire.Builder
	// recent saves the map lookup for a topic of ordinary width.
	recent [64]struct {
		partition int32
		builder   *wire.Builder
	}
}

// Writer returns the task's writer for topic.
func (t *Task) Writer(topic string) *Writer {
	type key string
	return Shared(t, key(topic), func() *Writer {
		w := &Writer{task: t, name: topic, topic: t.config.Topics[topic], builders: map[int32]*wire.Builder{}}
		t.writers = append(t.writers, w)
		return w
	})
}

// Partitions returns the topic's partition count.
func (w *Writer) Partitions() int32 { return w.topic.Partitions }

// Write adds a record to the output of the record being processed.
func (w *Writer) Write(partition int32, time int64, key, value []byte, headers wire.Headers) error {
	size := len(key) + len(value) + len(headers)
	if key == nil && IsReport(&wire.Record{Value: value, Headers: headers}) {
		return errors.New("the header " + reportHeader + " is Penstock's own")
	}
	if err := w.Check(size); err != nil {
		return err
	}
	t := w.task
	if ahead := w.topic.Ahead; ahead > 0 && time > t.wall && time-t.wall > ahead && !t.muted {
		return t.Unrepeatable(fmt.Errorf("timestamp %v is further ahead than topic %q takes; raise its message.timestamp.after.max.ms", Time(time), w.name))
	}
	if err := t.cause(size + 32); err != nil {
		return err
	}
	if t.tables.Trace != nil {
		headers = w.withTrace(headers, len(key)+len(value))
	}
	if !t.muted {
		t.staged = append(t.staged, stagedRecord{w.builder(partition), time, length(key), length(value), length(headers)})
		t.stagedBytes = append(append(append(t.stagedBytes, key...), value...), headers...)
	}
	return nil
}

// cause counts output of the record being processed, in a replay too.
func (o *output) cause(bytes int) error {
	if o.caused += bytes; o.caused > MaxOutput {
		return errMaxOutput
	}
	return nil
}

// Check returns an error unless a record of that many bytes fits the topic.
func (w *Writer) Check(size int) error { return wire.CheckSize(size, w.name, w.topic.Limit) }

// Append adds a record straight to the epoch that is being sealed.
func (w *Writer) Append(partition int32, time int64, key, value []byte) {
	var headers wire.Headers
	if w.task.tables.Trace != nil {
		headers = w.withTrace(nil, len(key)+len(value))
	}
	if !w.task.muted {
		w.task.size += w.builder(partition).Append(time, key, value, headers)
	}
}

func (w *Writer) builder(partition int32) *wire.Builder {
	slot := &w.recent[uint32(partition)%uint32(len(w.recent))]
	if slot.builder == nil || slot.partition != partition {
		b := w.builders[partition]
		if b == nil {
			b = &wire.Builder{Limit: w.topic.Limit}
			w.builders[partition] = b
		}
		slot.partition, slot.builder = partition, b
	}
	return slot.builder
}

// finish returns what the epoch wrote. A partition that it did not write to is
// forgotten, so a wide topic costs only what is in use.
func (w *Writer) finish(yield func(*wire.Run)) {
	clear(w.recent[:])
	for partition, b := range w.builders {
		if batches := b.Finish(); len(batches) > 0 {
			yield(&wire.Run{Topic: w.name, Partition: partition, Limit: w.topic.Limit, Batches: batches})
		} else {
			delete(w.builders, partition)
		}
	}
}

func length(b []byte) int32 {
	if b == nil {
		return -1
	}
	return int32(len(b))
}

// cut takes bytes of the given length off the front of rest.
func cut(rest *[]byte, length int32) (b []byte) {
	if length >= 0 {
		b, *rest = (*rest)[:length:length], (*rest)[length:]
	}
	return b
}

func (o *output) keepStaged() {
	if o.caused = 0; len(o.staged) == 0 {
		return
	}
	rest := wire.NotNull(o.stagedBytes)
	for _, r := range o.staged {
		o.size += r.to.Append(r.time, cut(&rest, r.key), cut(&rest, r.value), cut(&rest, r.headers))
	}
	o.dropStaged()
}

func (o *output) dropStaged() {
	o.staged, o.stagedBytes, o.caused = o.staged[:0], o.stagedBytes[:0], 0
	if cap(o.stagedBytes)+32*cap(o.staged) > 1<<20 {
		o.staged, o.stagedBytes = nil, nil
	}
}

// changelog collects one store's changes at the seal.
type changelog struct {
	topic string
	wire.Builder
	size int
}

func newChangelog(topic string, limit int) *changelog {
	if topic == "" {
		limit = math.MaxInt32 // a local store's changes never meet a broker
	}
	return &changelog{topic: topic, Limit: limit}
}

func (c *changelog) Check(size int) error { return wire.CheckSize(size, c.topic, c.Limit) }

func (c *changelog) Append(time int64, key, value []byte) {
	c.size += c.Builder.Append(time, key, value, nil)
}

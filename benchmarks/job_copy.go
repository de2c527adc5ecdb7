package main

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

// copyJob copies 100-byte JSON events from one topic to another.
var copyJob = job{
	name:    "copy",
	inputs:  []input{{name: "events", record: event}},
	records: 5_000_000,
	model:   func(n int) checker { return &copyChecker{want: n} },
}

const eventSize = 100

// event has its index as the key. The value mixes fixed field names, random
// numbers and text, so it compresses as little as real events do.
func event(i int, key, value []byte) ([]byte, []byte) {
	const seed, tail = 1, `"}`
	id := random(seed, i)
	value = strconv.AppendUint(append(value, `{"id":"`...), id, 16)
	value = strconv.AppendUint(append(value, `","user":`...), id%users, 10)
	value = strconv.AppendUint(append(value, `,"cents":`...), id>>48, 10)
	value = append(value, `,"note":"`...)
	text := language()
	for w := 0; len(value) < eventSize-len(tail); w++ {
		value = append(append(value, text.words[text.pick(random(id, w))]...), ' ')
	}
	return strconv.AppendInt(key, int64(i), 10), append(value[:eventSize-len(tail)], tail...)
}

// A copyChecker wants each event once, unchanged, in its partition's order.
// Indexes that rise within the key's partition cannot repeat, so the right
// number of them is all of them.
type copyChecker struct {
	want, got  int
	next       [partitions]int // the least index that each partition may still hold
	key, value []byte
}

func (c *copyChecker) record(r *kgo.Record) error {
	i, err := strconv.Atoi(string(r.Key))
	if err != nil || i < 0 || i >= c.want {
		return fmt.Errorf("key %q is not in the input", r.Key)
	}
	c.key, c.value = event(i, c.key[:0], c.value[:0])
	if !bytes.Equal(r.Key, c.key) || !bytes.Equal(r.Value, c.value) {
		return fmt.Errorf("got %q = %q, want %q = %q", r.Key, r.Value, c.key, c.value)
	}
	if err := checkPartition(r); err != nil {
		return err
	}
	if i < c.next[r.Partition] {
		return fmt.Errorf("event %d follows event %d: repeated or out of order", i, c.next[r.Partition]-1)
	}
	c.next[r.Partition] = i + 1
	c.got++
	return nil
}

func (c *copyChecker) end() error {
	if c.got != c.want {
		return fmt.Errorf("%d of %d events are missing", c.want-c.got, c.want)
	}
	return nil
}

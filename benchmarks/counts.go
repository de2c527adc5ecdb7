package main

import (
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A countChecker wants each key's counts to rise, and to end at the model's.
// A side may leave out any count but the last.
type countChecker struct {
	want, got []int64
	name      func(id int) string
	id        func(key []byte) int
	suffix    int // the bytes at a key's end that play no part in its partition
}

// newCountChecker expects want[id(key)] for a key, and no record where that is zero or the id is negative.
func newCountChecker(want []int64, name func(id int) string, id func(key []byte) int) *countChecker {
	return &countChecker{want: want, got: make([]int64, len(want)), name: name, id: id}
}

func (c *countChecker) record(r *kgo.Record) error {
	id := c.id(r.Key)
	if id < 0 || c.want[id] == 0 {
		return fmt.Errorf("key %q is not in the input", r.Key)
	}
	if len(r.Value) != 8 {
		return fmt.Errorf("key %q has the value %q, which is no int64", r.Key, r.Value)
	}
	count := int64(binary.BigEndian.Uint64(r.Value))
	if count <= c.got[id] {
		return fmt.Errorf("key %q has the count %d after %d: repeated or out of order", r.Key, count, c.got[id])
	}
	c.got[id] = count
	r.Key = r.Key[:len(r.Key)-c.suffix]
	return checkPartition(r)
}

func (c *countChecker) end() error {
	for id := range c.want {
		if c.got[id] != c.want[id] {
			return fmt.Errorf("key %q ends at %d, want %d", c.name(id), c.got[id], c.want[id])
		}
	}
	return nil
}

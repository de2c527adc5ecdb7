package main

import (
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A countChecker wants each key's counts to rise, and to end at the model's.
// A side may leave out any count but the last.
type countChecker struct {
	ids       map[string]int
	want, got []int64
}

// newCountChecker expects want[id] for the key name(id), and no record where that is zero.
func newCountChecker(want []int64, name func(id int) string) *countChecker {
	c := &countChecker{ids: make(map[string]int, len(want)), want: want, got: make([]int64, len(want))}
	for id, count := range want {
		if count > 0 {
			c.ids[name(id)] = id
		}
	}
	return c
}

func (c *countChecker) record(r *kgo.Record) error {
	id, ok := c.ids[string(r.Key)]
	if !ok {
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
	return checkPartition(r)
}

func (c *countChecker) end() error {
	for key, id := range c.ids {
		if c.got[id] != c.want[id] {
			return fmt.Errorf("key %q ends at %d, want %d", key, c.got[id], c.want[id])
		}
	}
	return nil
}

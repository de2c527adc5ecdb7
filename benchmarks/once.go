package main

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A onceChecker wants each of a set of keys once, with its value, in any order.
type onceChecker struct {
	due    []bool               // by id: whether the key is yet to come
	id     func(key []byte) int // negative for a key that has none
	value  func(dst []byte, id int) []byte
	placed bool // whether the records have partitions
	want   []byte
}

func allDue(n int) []bool { return slices.Repeat([]bool{true}, n) }

func (c *onceChecker) record(r *kgo.Record) error {
	id := c.id(r.Key)
	if id < 0 || !c.due[id] {
		return fmt.Errorf("key %q is repeated, or not in the input", r.Key)
	}
	c.due[id] = false
	if c.want = c.value(c.want[:0], id); !bytes.Equal(r.Value, c.want) {
		return fmt.Errorf("got %q = %q, want %q", r.Key, r.Value, c.want)
	}
	if c.placed {
		return checkPartition(r)
	}
	return nil
}

func (c *onceChecker) end() error {
	if id := slices.Index(c.due, true); id >= 0 {
		return fmt.Errorf("result %d is missing, which is %q", id, c.value(nil, id))
	}
	return nil
}

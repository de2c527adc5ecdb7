package statedb

import (
	"encoding/binary"

	"github.com/penstock-go/penstock/internal/bytemap"
	"github.com/penstock-go/penstock/internal/wire"
)

// changes is the latest record of each key that changed since a flush.
type changes struct {
	entries bytemap.Map[change] // an entry's tag is the length of its value, or deleted
	long    []byte              // the values that don't fit their entries
}

const deleted = 1<<32 - 1

type change struct {
	time  int64
	value [8]byte // or, if it is longer, where it starts in long
}

func (c *changes) bytes() int { return c.entries.Bytes() + cap(c.long) }

func (c *changes) put(r *wire.Record) {
	i, _ := c.entries.Insert(r.Key)
	e := c.entries.At(i)
	before := e.Tag
	e.Tag, e.Value.time = uint32(len(r.Value)), r.Time
	switch {
	case r.Value == nil:
		e.Tag = deleted
	case len(r.Value) <= len(e.Value.value), before != deleted && e.Tag <= before:
		copy(c.value(e), r.Value)
	default:
		binary.LittleEndian.PutUint64(e.Value.value[:], uint64(len(c.long)))
		c.long = append(c.long, r.Value...)
	}
}

func (c *changes) value(e *bytemap.Entry[change]) []byte {
	switch {
	case e.Tag == deleted:
		return nil
	case int(e.Tag) <= len(e.Value.value):
		return e.Value.value[:e.Tag]
	}
	return c.long[binary.LittleEndian.Uint64(e.Value.value[:]):][:e.Tag]
}

// record returns the entry at i. It is valid until the next put.
func (c *changes) record(i bytemap.Index) wire.Record {
	e := c.entries.At(i)
	return wire.Record{Key: c.entries.Key(i), Value: c.value(e), Time: e.Value.time}
}

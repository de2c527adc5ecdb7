package statedb

import (
	"github.com/penstock-go/penstock/internal/bytemap"
	"github.com/penstock-go/penstock/internal/wire"
)

// changes is the latest record of each key that changed since a flush.
type changes struct {
	entries bytemap.Map[change] // an entry's tag is the length of its value
	values  []byte
}

type change struct {
	time  int64
	start int // of the value, or -1 for a delete
}

func (c *changes) bytes() int { return c.entries.Bytes() + cap(c.values) }

func (c *changes) put(r *wire.Record) {
	i, added := c.entries.Insert(r.Key)
	e := c.entries.At(i)
	switch {
	case r.Value == nil:
		e.Value.start = -1
	case !added && e.Value.start >= 0 && len(r.Value) <= int(e.Tag):
		copy(c.values[e.Value.start:], r.Value)
	default:
		e.Value.start = len(c.values)
		c.values = append(c.values, r.Value...)
	}
	e.Tag, e.Value.time = uint32(len(r.Value)), r.Time
}

// record returns the entry at i. It is valid until the next put.
func (c *changes) record(i bytemap.Index) wire.Record {
	e := c.entries.At(i)
	r := wire.Record{Key: c.entries.Key(i), Time: e.Value.time}
	if start := e.Value.start; start >= 0 {
		r.Value = wire.NotNull(c.values[start : start+int(e.Tag)])
	}
	return r
}

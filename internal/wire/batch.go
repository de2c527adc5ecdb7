package wire

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/klauspost/compress/s2"
)

// Codec is the compression of a batch, numbered as in Kafka's protocol.
type Codec int8

// Batches built here use one of these. Fetched ones may use any of Kafka's.
const (
	Uncompressed Codec = 0
	Snappy       Codec = 2
)

// Batch is the records of a Kafka record batch, with the header fields that
// they are relative to.
type Batch struct {
	FirstOffset        int64
	FirstTime, MaxTime int64
	Count              int32
	Codec              Codec
	// AppendTime says that the broker stamped every record with MaxTime.
	AppendTime bool
	Data       []byte
}

// Buffers recycles scratch space of about a batch's size.
var Buffers = sync.Pool{New: func() any { return new([]byte) }}

// Each visits the records of batches that a [Builder] made.
func Each(batches []Batch, visit func(*Record)) error {
	scratch := Buffers.Get().(*[]byte)
	defer Buffers.Put(scratch)
	var (
		r   Reader
		rec Record
	)
	for _, b := range batches {
		if b.Codec == Snappy {
			data, err := s2.Decode((*scratch)[:cap(*scratch)], b.Data)
			if err != nil {
				return fmt.Errorf("%w: %w", ErrMalformed, err)
			}
			b.Data, *scratch = data, data
		}
		for r.Reset(b); r.More(); {
			if err := r.Next(&rec); err != nil {
				return err
			}
			visit(&rec)
		}
	}
	return nil
}

// compressed returns a copy of b, compressed if that halves it. For less,
// the writer, the broker and every reader would spend more than the bytes cost.
func (b Batch) compressed() Batch {
	scratch := Buffers.Get().(*[]byte)
	defer Buffers.Put(scratch)
	*scratch = s2.EncodeSnappy((*scratch)[:cap(*scratch)], b.Data)
	if len(*scratch) <= len(b.Data)/2 {
		b.Codec, b.Data = Snappy, *scratch
	}
	b.Data = bytes.Clone(b.Data)
	return b
}

// Pack merges runs of small batches and compresses them, keeping the
// order of records. Kafka takes one batch for a partition in each request, so
// the small batches of many tasks would otherwise cost a round trip each.
func Pack(batches []Batch, limit int) ([]Batch, error) {
	b := Builder{Limit: limit}
	for i, batch := range batches {
		if batch.Codec != Uncompressed || len(batch.Data) >= smallBatch {
			b.cut()
			b.done = append(b.done, batch)
			continue
		}
		err := Each(batches[i:i+1], func(r *Record) { b.Append(r.Time, r.Key, r.Value, r.Headers) })
		if err != nil {
			return nil, err
		}
	}
	b.cut()
	return b.Finish(), nil
}

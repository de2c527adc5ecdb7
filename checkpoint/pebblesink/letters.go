package pebblesink

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/penstock-go/penstock/processor"
)

// letter is a stored dead letter. JSON keeps null and empty bytes apart.
type letter struct {
	Topic     string   `json:"topic"`
	Partition int32    `json:"partition"`
	Offset    int64    `json:"offset"`
	Time      *int64   `json:"time"` // in milliseconds
	Step      string   `json:"step"`
	Error     string   `json:"error"`
	Key       []byte   `json:"key"`
	Value     []byte   `json:"value"`
	Headers   []header `json:"headers"`
}

type header struct {
	Key   []byte `json:"key"` // it need not be UTF-8
	Value []byte `json:"value"`
}

// storeLetters numbers the letters, since one record can have several.
func (db *DB) storeLetters(b *pebble.Batch, app string, dead []processor.Error) error {
	if len(dead) == 0 {
		return nil
	}
	number, err := getJSON(b, db.key(numberKind), uint64(0))
	if err != nil {
		return err
	}
	for _, d := range dead {
		l := letter{d.Topic, d.Partition, d.Offset, nil, d.Step, fmt.Sprint(d.Err), d.Key, d.Value, nil}
		if !d.Time.IsZero() {
			l.Time = new(d.Time.UnixMilli())
		}
		for _, h := range d.Headers {
			l.Headers = append(l.Headers, header{[]byte(h.Key), h.Value})
		}
		number++
		key := binary.BigEndian.AppendUint64(db.partitionKey(letterKind, app, d.Topic, d.Partition), uint64(d.Offset))
		if err := setJSON(b, binary.BigEndian.AppendUint64(key, number), l); err != nil {
			return err
		}
	}
	return setJSON(b, db.key(numberKind), number)
}

// DeadLetters implements [checkpoint.Database].
func (db *DB) DeadLetters(_ context.Context, app string, yield func(processor.Error) bool) error {
	return db.view("read dead letters", func(r pebble.Reader) error {
		return scan(r, db.key(letterKind, app), func(value []byte) (bool, error) {
			l, err := decode[letter](value)
			if err != nil {
				return false, err
			}
			e := processor.Error{
				Topic: l.Topic, Partition: l.Partition, Offset: l.Offset,
				Step: l.Step, Key: l.Key, Value: l.Value, Err: errors.New(l.Error),
			}
			if l.Time != nil {
				e.Time = time.UnixMilli(*l.Time).UTC()
			}
			for _, h := range l.Headers {
				e.Headers = append(e.Headers, processor.Header{Key: string(h.Key), Value: h.Value})
			}
			return yield(e), nil
		})
	})
}

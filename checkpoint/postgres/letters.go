package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/penstock-go/penstock/processor"
)

// A letter is a row of the dead-letter table.
type letter struct {
	App          string   `db:"app"`
	Topic        string   `db:"topic"`
	Partition    int32    `db:"partition"`
	Offset       int64    `db:"record_offset"`
	Time         *int64   `db:"record_time_ms"` // timestamptz could not hold every Kafka timestamp
	Step         string   `db:"step"`
	Error        string   `db:"error"`
	Detail       *string  `db:"detail"`
	Key          []byte   `db:"key"`
	Value        []byte   `db:"value"`
	HeaderKeys   [][]byte `db:"header_keys"`
	HeaderValues [][]byte `db:"header_values"`
}

// letterColumns needs no catalog, because the table is ours.
var letterColumns = func() []column {
	columns, _ := columnsOf(reflect.TypeFor[letter]()) // every field has its tag
	for i, c := range columns {
		var oid uint32 = pgtype.TextOID
		switch c.goType {
		case reflect.TypeFor[[]byte]():
			oid = pgtype.ByteaOID
		case reflect.TypeFor[[][]byte]():
			oid = pgtype.ByteaArrayOID
		}
		columns[i].encode = encoderFor(c.goType, oid)
	}
	return columns
}()

func appendLetters(letters []letter, app string, dead []processor.Error) []letter {
	for _, d := range dead {
		l := letter{
			App: app, Topic: d.Topic, Partition: d.Partition, Offset: d.Offset,
			Step: storable(d.Step), Error: storable(fmt.Sprint(d.Err)), Key: d.Key, Value: d.Value,
		}
		if !d.Time.IsZero() {
			l.Time = new(d.Time.UnixMilli())
		}
		if f, ok := errors.AsType[*fault](d.Err); ok && f.detail != "" {
			l.Detail = new(storable(f.detail))
		}
		for _, h := range d.Headers {
			l.HeaderKeys, l.HeaderValues = append(l.HeaderKeys, []byte(h.Key)), append(l.HeaderValues, h.Value)
		}
		letters = append(letters, l)
	}
	return letters
}

// storable marks the bytes that a text column refuses. The record itself is
// kept as bytea, and loses nothing.
func storable(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}

func (t ownTables) lettersSQL() string { return copySQL(t.letters, letterColumns) }

func (tx *transaction) storeLetters(ctx context.Context, letters []letter) error {
	if len(letters) == 0 {
		return nil
	}
	data, err := encodeCopy(letterColumns, appendTextRow, len(letters), func(i int) (letter, error) { return letters[i], nil })
	if err == nil {
		_, err = tx.wire().CopyFrom(ctx, bytes.NewReader(data), tx.db.tables.lettersSQL())
	}
	if err != nil {
		return fmt.Errorf("postgres: store dead letters: %w", tx.classify(err))
	}
	return nil
}

// DeadLetters implements [checkpoint.Database]. It reads them a page at a time,
// and holds no connection while yield runs.
func (db *DB) DeadLetters(ctx context.Context, app string, yield func(processor.Error) bool) error {
	const pageSize = 256
	sql := fmt.Sprintf(`SELECT id, topic, partition, record_offset, record_time_ms, step, error, key, value, header_keys, header_values FROM %s
WHERE app = $1 AND (topic, partition, record_offset, id) > ($2, $3, $4, $5)
ORDER BY topic, partition, record_offset, id LIMIT %d`, db.tables.letters, pageSize)

	// The last row read is where the next page starts.
	var id int64
	l := letter{Partition: math.MinInt32}
	for {
		var page []processor.Error
		err := db.transact(ctx, "read dead letters", func(tx *transaction) error {
			if found, err := tx.findTables(ctx); !found {
				return err
			}
			return tx.each(ctx, sql, []any{app, l.Topic, l.Partition, l.Offset, id},
				[]any{&id, &l.Topic, &l.Partition, &l.Offset, &l.Time, &l.Step, &l.Error, &l.Key, &l.Value, &l.HeaderKeys, &l.HeaderValues},
				func() { page = append(page, l.asError()) })
		})
		if err != nil {
			return err
		}
		for _, e := range page {
			if !yield(e) {
				return nil
			}
		}
		if len(page) < pageSize {
			return nil
		}
	}
}

func (l letter) asError() processor.Error {
	e := processor.Error{
		Topic: l.Topic, Partition: l.Partition, Offset: l.Offset,
		Step: l.Step, Key: l.Key, Value: l.Value, Err: errors.New(l.Error),
	}
	if l.Time != nil {
		e.Time = time.UnixMilli(*l.Time).UTC()
	}
	for i := range min(len(l.HeaderKeys), len(l.HeaderValues)) {
		e.Headers = append(e.Headers, processor.Header{Key: string(l.HeaderKeys[i]), Value: l.HeaderValues[i]})
	}
	return e
}

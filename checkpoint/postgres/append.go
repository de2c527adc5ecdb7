package postgres

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/processor"
)

// Append returns a sink that adds a row to table for each record, with COPY.
// The table needs no key. Its name is taken as it is, case included, and a
// schema may precede it with a dot.
//
// Row is a struct whose `db` tags name the columns. A record without a key has
// the zero K. A tombstone has no value to append, so it is a rejected row.
func Append[K, V, Row any](db *DB, table string, row func(K, V) (Row, error)) checkpoint.Sink[K, V] {
	return &appender[K, V, Row]{db: db, name: table, row: row}
}

type appender[K, V, Row any] struct {
	target
	row func(K, V) (Row, error)
}

func (a *appender[K, V, Row]) Check(ctx context.Context) error { return a.db.check(ctx, a) }

func (a *appender[K, V, Row]) describe(ctx context.Context, tx *transaction) error {
	t, err := tx.describeTable(ctx, a.name, reflect.TypeFor[struct{}](), reflect.TypeFor[Row]())
	if err != nil {
		return err
	}
	t.sql.copy = copySQL(t.name, t.row)
	if err := tx.probeCopy(ctx, t.sql.copy); err != nil {
		return fmt.Errorf("table %s: %w", t.name, err)
	}
	t.twin = inBinary(*t)
	a.table.Store(t)
	return nil
}

func (a *appender[K, V, Row]) Render(rs []processor.Record[K, V]) (checkpoint.Write, error) {
	row := func(i int) (row Row, _ error) {
		if rs[i].Tombstone {
			return row, errors.New("a tombstone has no row to append; drop tombstones before the sink")
		}
		return a.row(rs[i].Key, rs[i].Value)
	}
	w := &write{records: len(rs), sink: a, table: a.table.Load()}
	t := cmp.Or(w.table, new(table))
	err := task.Catch(func() (err error) {
		if t.twin != nil {
			if w.copyData, err = encodeCopy(t.twin.row, appendBinaryRow, len(rs), row); !errors.Is(err, errNeedsText) {
				w.table = t.twin
				return err
			}
		}
		w.copyData, err = encodeCopy(t.row, appendTextRow, len(rs), row)
		return err
	})
	if err != nil {
		return nil, a.renderError(err)
	}
	return w, nil
}

func copySQL(table string, columns []column) string {
	return "COPY " + table + " (" + names(columns) + ") FROM STDIN"
}

// encodeCopy returns n rows in one of COPY's formats.
func encodeCopy[Row any](columns []column, format func([]byte, *rowEncoder[Row]) ([]byte, error), n int, row func(i int) (Row, error)) (_ []byte, err error) {
	types := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(types)
	e, buf := newRowEncoder[Row](columns, types), []byte{}
	for i := range n {
		if e.row, err = row(i); err != nil {
			return nil, err
		}
		if buf, err = format(withRoom(buf, i, n), e); err != nil {
			return nil, err
		}
	}
	return buf, nil
}

func appendTextRow[Row any](buf []byte, e *rowEncoder[Row]) (_ []byte, err error) {
	var null bool
	for c := range e.columns {
		if c > 0 {
			buf = append(buf, '\t')
		}
		start := len(buf)
		buf, null, err = e.append(buf, c)
		switch {
		case err != nil:
			return nil, err
		case null:
			buf = append(buf, `\N`...)
		case needsEscapes(buf[start:]):
			buf = append(buf[:start], copyEscaper.Replace(string(buf[start:]))...)
		}
	}
	return append(buf, '\n'), nil
}

var copyEscaper = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`)

func needsEscapes(text []byte) bool {
	for _, b := range text {
		if b <= '\r' || b == '\\' {
			return true
		}
	}
	return false
}

// sendCopy copies the rows of writes to their one table.
func (tx *transaction) sendCopy(ctx context.Context, writes []*write) error {
	var data []io.Reader
	if writes[0].table.binary {
		if err := tx.pinTypes(ctx, writes[0]); err != nil {
			return err
		}
		data = append(data, strings.NewReader(binaryHeader))
	}
	for _, w := range writes {
		data = append(data, bytes.NewReader(w.copyData))
	}
	_, err := tx.wire().CopyFrom(ctx, io.MultiReader(data...), writes[0].table.sql.copy)
	return tx.blameData(err)
}

// probeCopy copies no rows, and undoes what a statement's trigger made of that.
func (tx *transaction) probeCopy(ctx context.Context, sql string) error {
	if _, err := tx.exec(ctx, savepointSQL); err != nil {
		return err
	}
	if _, err := tx.wire().CopyFrom(ctx, bytes.NewReader(nil), sql); err != nil {
		return tx.classify(err)
	}
	_, err := tx.exec(ctx, undoSQL)
	return err
}

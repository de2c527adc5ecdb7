package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/processor"
)

// Append returns a sink that adds a row to table for each record, with COPY.
// The table needs no key. Its name is taken as it is, case included, and a
// schema may precede it with a dot.
//
// Row is a struct whose `db` tags name the columns. A record without a key has
// the zero K. A tombstone has no value to append, so it is a rejected row.
func Append[K, V, Row any](db *DB, table string, row func(K, V) (Row, error)) checkpoint.Sink[K, V] {
	return &appender[K, V, Row]{target: target{db: db, name: table}, row: row}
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
	a.table.Store(t)
	return nil
}

func (a *appender[K, V, Row]) Render(rs []processor.Record[K, V]) (checkpoint.Write, error) {
	w := &write{records: len(rs), sink: a, table: a.table.Load()}
	var columns []column
	if w.table != nil {
		columns = w.table.row
	}
	err := guard(func() (err error) {
		w.copyData, err = encodeCopy(columns, len(rs), func(i int) (row Row, _ error) {
			if rs[i].Tombstone {
				return row, errors.New("a tombstone has no row to append; drop tombstones before the sink")
			}
			return a.row(rs[i].Key, rs[i].Value)
		})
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

// encodeCopy returns n rows in COPY's text format.
func encodeCopy[Row any](columns []column, n int, row func(i int) (Row, error)) (_ []byte, err error) {
	types := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(types)
	e, buf := newRowEncoder[Row](columns, types), []byte{}
	for i := range n {
		buf = withRoom(buf, i, n)
		if e.row, err = row(i); err != nil {
			return nil, err
		}
		for c := range columns {
			if c > 0 {
				buf = append(buf, '\t')
			}
			start := len(buf)
			var null bool
			if buf, null, err = e.append(buf, c); err != nil {
				return nil, err
			}
			if null {
				buf = append(buf, `\N`...)
			} else if needsEscapes(buf[start:]) {
				buf = append(buf[:start], copyEscaper.Replace(string(buf[start:]))...)
			}
		}
		buf = append(buf, '\n')
	}
	return buf, nil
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
	data := make([]io.Reader, len(writes))
	for i, w := range writes {
		data[i] = bytes.NewReader(w.copyData)
	}
	_, err := tx.wire().CopyFrom(ctx, io.MultiReader(data...), writes[0].table.sql.copy)
	return err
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

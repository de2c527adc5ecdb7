package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/processor"
)

// Upsert returns a sink that keeps a row in table for each key. A tombstone
// deletes the row, and a record without a key is a rejected row. The outcome
// is that of applying the records one by one. The table is named as for [Append].
//
// ID and Row are structs whose `db` tags name the columns. ID's must be exactly
// those of a primary key or unique index, and id must give different keys
// different IDs. For a windowed key, give ID a [time.Time] field. Columns that
// neither struct names keep their values.
func Upsert[K, V, ID, Row any](db *DB, table string, id func(K) ID, row func(V) (Row, error)) checkpoint.Sink[K, V] {
	return &upserter[K, V, ID, Row]{db: db, name: table, id: id, row: row}
}

type upserter[K, V, ID, Row any] struct {
	target
	id  func(K) ID
	row func(V) (Row, error)
}

func (u *upserter[K, V, ID, Row]) Check(ctx context.Context) error { return u.db.check(ctx, u) }

func (u *upserter[K, V, ID, Row]) describe(ctx context.Context, tx *transaction) error {
	t, err := tx.describeTable(ctx, u.name, reflect.TypeFor[ID](), reflect.TypeFor[Row]())
	if err != nil {
		return err
	}
	if len(t.key) == 0 {
		return fmt.Errorf("table %s: %v has no field with a `db` tag", t.name, reflect.TypeFor[ID]())
	}
	t.independent = t.independent && !slices.ContainsFunc(t.key, hasManySpellings)

	all := slices.Concat(t.key, t.row)
	cast := func(i int, c column) string { return fmt.Sprintf("u.c%d::%s", i, c.cast) }
	insert := fmt.Sprintf("INSERT INTO %s (%s) SELECT %s FROM %s ON CONFLICT (%s) DO ", t.name, names(all), list(all, ", ", cast), unnest(all), names(t.key))
	t.sql.insert, t.sql.upsert = insert+"NOTHING", insert+"NOTHING"
	if len(t.row) > 0 {
		t.sql.upsert = insert + "UPDATE SET " + list(t.row, ", ", func(_ int, c column) string { return quote(c.name) + " = excluded." + quote(c.name) })
	}
	t.sql.delete = fmt.Sprintf("DELETE FROM %s t USING %s WHERE %s", t.name, unnest(t.key),
		list(t.key, " AND ", func(i int, c column) string { return "t." + quote(c.name) + " = " + cast(i, c) }))

	// A stream without tombstones needs no permission to delete.
	if err := tx.explain(ctx, t.sql.upsert, len(all)); err != nil {
		return fmt.Errorf("table %s with key (%s): %w", t.name, names(t.key), err)
	}
	u.table.Store(t)
	return nil
}

func unnest(columns []column) string {
	return "unnest(" + list(columns, ", ", func(i int, _ column) string { return fmt.Sprintf("$%d::text[]", i+1) }) +
		") u (" + list(columns, ", ", func(i int, _ column) string { return fmt.Sprintf("c%d", i) }) + ")"
}

// hasManySpellings reports whether two texts that we send for c may be one
// value to the server, as 1.0 and 1.00 are. Trailing spaces are checked per key.
func hasManySpellings(c column) bool {
	zero := reflect.Zero(c.goType)
	switch c.oid {
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID:
		return c.blurs
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID:
		return !zero.CanInt() && !zero.CanUint()
	case pgtype.TimestampOID, pgtype.TimestamptzOID, pgtype.DateOID:
		return c.blurs || c.goType != reflect.TypeFor[time.Time]()
	case pgtype.UUIDOID:
		return c.goType.Kind() != reflect.Array
	case pgtype.BoolOID:
		return c.goType.Kind() != reflect.Bool
	}
	return c.oid != pgtype.ByteaOID
}

func (u *upserter[K, V, ID, Row]) Render(rs []processor.Record[K, V]) (checkpoint.Write, error) {
	w := &write{records: len(rs), sink: u, table: u.table.Load()}
	t := cmp.Or(w.table, new(table))
	var c changes
	if err := task.Catch(func() (err error) { c, err = u.encode(t, rs); return err }); err != nil {
		return nil, u.renderError(err)
	}
	if t.independent && !c.paddedKey {
		w.statements = c.byKind(t)
	} else {
		w.statements = c.inOrder(t)
	}
	return w, nil
}

func (u *upserter[K, V, ID, Row]) encode(t *table, rs []processor.Record[K, V]) (c changes, err error) {
	types := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(types)
	id, row := newRowEncoder[ID](t.key, types), newRowEncoder[Row](t.row, types)
	c.list = make([]change, len(rs))
	var buf []byte
	for i := range rs {
		r, change := &rs[i], &c.list[i]
		if r.NullKey {
			return c, errors.New("a record without a key has no row")
		}
		buf = withRoom(buf, i, len(rs))
		change.start, change.delete = len(buf), r.Tombstone
		id.row = u.id(r.Key)
		for column := range t.key {
			var null bool
			if buf, null, err = id.appendSized(buf, column); err != nil {
				return c, err
			} else if null {
				return c, fmt.Errorf("key column %q is NULL", t.key[column].name)
			}
			c.paddedKey = c.paddedKey || buf[len(buf)-1] == ' '
		}
		change.keyEnd = len(buf)
		if r.Tombstone {
			continue
		}
		if row.row, err = u.row(r.Value); err != nil {
			return c, err
		}
		for column := range t.row {
			if buf, _, err = row.appendSized(buf, column); err != nil {
				return c, err
			}
		}
	}
	c.elements = buf
	return c, nil
}

// sendStatements runs the statements of writes in one round trip.
func (tx *transaction) sendStatements(ctx context.Context, writes []*write) error {
	var batch pgconn.Batch
	for _, w := range writes {
		for _, s := range w.statements {
			batch.ExecParams(s.sql, s.arrays, nil, []int16{pgtype.BinaryFormatCode}, nil)
		}
	}
	return tx.blameData(tx.wire().ExecBatch(ctx, &batch).Close())
}

package postgres

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/jackc/pgx/v5/pgtype"
)

// changes are an Upsert's encoded records. This file turns them into few
// statements that do what one statement for each would. The obstacle is that
// ON CONFLICT DO UPDATE can't touch a row twice.
type changes struct {
	list []change
	// elements has each change's columns, key first, as array elements.
	elements []byte
	// paddedKey says that a key ends in a space, which char(n) ignores and
	// varchar(n) may drop.
	paddedKey bool
}

type change struct {
	start, keyEnd int // in elements
	delete        bool
}

// A statement has a text array for each column.
type statement struct {
	sql    string
	arrays [][]byte
}

// key saves a copy for each map entry. The elements no longer change.
func (c changes) key(of change) string {
	key := c.elements[of.start:of.keyEnd]
	return unsafe.String(unsafe.SliceData(key), len(key))
}

// inOrder fits any table. It starts a new statement when a key comes again, and
// between writing and deleting.
func (c changes) inOrder(t *table) []statement {
	var statements []statement
	start := 0
	end := func(at int) {
		sql := t.sql.upsert
		if c.list[start].delete {
			sql = t.sql.delete
		}
		statements, start = c.appendStatement(statements, t, sql, c.list[start:at]), at
	}
	last := make(map[string]int, len(c.list))
	for i, change := range c.list {
		previous, seen := last[c.key(change)]
		if change.delete != c.list[start].delete || seen && previous >= start && !change.delete {
			end(i)
		}
		last[c.key(change)] = i
	}
	if len(c.list) > 0 {
		end(len(c.list))
	}
	return statements
}

// byKind needs at most three statements, but keys that are independent.
//
// Values that a later change replaces are still sent, to be inserted unless the
// row exists. That costs little, and a bad one is rejected as it would be alone.
// Deletes run even if the key comes back, to reset the columns we don't write.
func (c changes) byKind(t *table) []statement {
	var replaced, deleted []change
	final := make([]change, 0, len(c.list))
	later := make(map[string]struct{}, len(c.list))
	for _, change := range slices.Backward(c.list) {
		before := len(later)
		later[c.key(change)] = struct{}{}
		switch {
		case change.delete:
			deleted = append(deleted, change)
		case len(later) == before:
			replaced = append(replaced, change)
		default:
			final = append(final, change)
		}
	}
	slices.Reverse(replaced)
	slices.Reverse(final)
	statements := c.appendStatement(nil, t, t.sql.insert, replaced)
	statements = c.appendStatement(statements, t, t.sql.delete, deleted)
	return c.appendStatement(statements, t, t.sql.upsert, final)
}

// appendStatement turns rows, which all write or all delete, into columns.
func (c changes) appendStatement(statements []statement, t *table, sql string, rows []change) []statement {
	if len(rows) == 0 {
		return statements
	}
	sizes := make([]int, len(t.key)+len(t.row))
	if rows[0].delete {
		sizes = sizes[:len(t.key)]
	}
	for _, row := range rows {
		rest := c.elements[row.start:]
		for i := range sizes {
			size := elementSize(rest)
			sizes[i], rest = sizes[i]+size, rest[size:]
		}
	}
	// Dimensions, whether there may be nulls, element type, length, lower bound.
	header := [...]uint32{1, 1, pgtype.TextOID, uint32(len(rows)), 1}
	arrays := make([][]byte, len(sizes))
	for i, size := range sizes {
		arrays[i] = make([]byte, 0, 4*len(header)+size)
		for _, word := range header {
			arrays[i] = binary.BigEndian.AppendUint32(arrays[i], word)
		}
	}
	for _, row := range rows {
		rest := c.elements[row.start:]
		for i := range arrays {
			size := elementSize(rest)
			arrays[i], rest = append(arrays[i], rest[:size]...), rest[size:]
		}
	}
	return append(statements, statement{sql, arrays})
}

func elementSize(elements []byte) int {
	if length := binary.BigEndian.Uint32(elements); length != nullLength {
		return 4 + int(length)
	}
	return 4
}

package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/hook"
)

// A write is what a sink of this package renders. It has rows to copy,
// statements to run or a function to call, or none if its sink is unchecked.
type write struct {
	records int
	// sink and table are nil for a Batch.
	sink  describer
	table *table

	copyData   []byte
	statements []statement
	call       func(context.Context, *transaction) error
}

func (w *write) Len() int { return w.records }

// Commit implements [checkpoint.Committer]. If a row is rejected, it starts
// again and sifts the epochs, so a [Batch] function may run many times.
func (db *DB) Commit(ctx context.Context, epochs []checkpoint.Epoch) error {
	if db.contended.Load() {
		select {
		case db.turn <- struct{}{}:
			defer func() { <-db.turn }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err := db.commit(ctx, epochs)
	if state := sqlState(err); state == "40P01" || state == "40001" { // a deadlock, or a serialization failure
		db.contended.Store(true)
	}
	return err
}

func (db *DB) commit(ctx context.Context, epochs []checkpoint.Epoch) error {
	moves, err := movesOf(epochs)
	if err != nil {
		return err
	}
	attempt := func(apply func(*transaction, context.Context, []checkpoint.Epoch) ([]letter, error)) error {
		once := func() error {
			// The isolation level is the user's: a Batch function may rely on it.
			return db.run(ctx, "BEGIN", db.options.Timeout, func(tx *transaction) error {
				if err := tx.advance(ctx, moves); err != nil {
					return err
				}
				letters, err := apply(tx, ctx, epochs)
				if err == nil {
					err = tx.storeLetters(ctx, letters)
				}
				if err == nil {
					hook.At(ctx, hook.BeforeCommit)
				}
				return err
			})
		}
		err := once()
		if state := sqlState(err); (state == unknownStatement || state == duplicateStatement) && !errors.Is(err, checkpoint.ErrUnknown) {
			db.sharedSessions.Store(true)
			return once()
		}
		return err
	}
	if err = attempt((*transaction).applyWhole); errors.Is(err, checkpoint.ErrRejected) {
		return attempt((*transaction).applySifted)
	}
	return err
}

func (tx *transaction) applyWhole(ctx context.Context, epochs []checkpoint.Epoch) (letters []letter, _ error) {
	var writes []checkpoint.Write
	for _, e := range epochs {
		writes = append(writes, e.Writes...)
		letters = appendLetters(letters, e.Task.App, e.Dead)
	}
	return letters, tx.apply(ctx, writes)
}

func (tx *transaction) applySifted(ctx context.Context, epochs []checkpoint.Epoch) (letters []letter, _ error) {
	if err := tx.describeAgain(ctx, epochs); err != nil {
		return nil, err
	}
	for _, e := range epochs {
		rejected, err := e.Sift(func(writes []checkpoint.Write) error { return tx.try(ctx, writes) })
		if err != nil {
			return nil, err
		}
		letters = appendLetters(letters, e.Task.App, slices.Concat(e.Dead, rejected))
	}
	return letters, nil
}

// describeAgain keeps a table that was altered under the app from being taken
// for bad data: with a new NOT NULL column, it would reject every row.
func (tx *transaction) describeAgain(ctx context.Context, epochs []checkpoint.Epoch) error {
	done := map[describer]bool{nil: true}
	for _, e := range epochs {
		for _, w := range e.Writes {
			if w, ok := w.(*write); ok && !done[w.sink] {
				done[w.sink] = true
				if err := w.sink.describe(ctx, tx); err != nil {
					return fmt.Errorf("postgres: check tables: %w", err)
				}
			}
		}
	}
	return nil
}

// try applies writes, or leaves no trace of them if they are rejected.
func (tx *transaction) try(ctx context.Context, writes []checkpoint.Write) error {
	if _, err := tx.exec(ctx, savepointSQL); err != nil {
		return err
	}
	err := tx.apply(ctx, writes)
	if err == nil {
		// Deferred constraints are checked after each piece, not each statement:
		// one record may write a child before its parent.
		_, err = tx.pgx.Exec(ctx, "SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED; RELEASE penstock")
		err = tx.blameData(err)
	}
	if errors.Is(err, checkpoint.ErrRejected) {
		if _, err := tx.exec(ctx, undoSQL); err != nil {
			return err
		}
	}
	return err
}

// apply keeps the order of writes, and sends neighbours for one table together.
func (tx *transaction) apply(ctx context.Context, writes []checkpoint.Write) error {
	tx.allow(patiently)
	var groups [][]*write
	for _, unknown := range writes {
		w, ok := unknown.(*write)
		switch last := len(groups) - 1; {
		case !ok:
			return fmt.Errorf("postgres: commit: a write of type %T is not from this package's sinks", unknown)
		case w.call == nil && w.table == nil:
			return errors.New("postgres: commit: a write was rendered before its sink's Check")
		case w.records == 0:
		case last >= 0 && w.table != nil && w.table == groups[last][0].table:
			groups[last] = append(groups[last], w)
		default:
			groups = append(groups, []*write{w})
		}
	}
	for _, group := range groups {
		first := group[0]
		if first.call != nil {
			if err := first.call(ctx, tx); err != nil {
				return fmt.Errorf("postgres: batch function: %w", err)
			}
			continue
		}
		send := tx.sendStatements
		if first.copyData != nil {
			send = tx.sendCopy
		}
		if err := send(ctx, group); err != nil {
			return fmt.Errorf("postgres: write to %s: %w", first.table.name, err)
		}
	}
	return nil
}

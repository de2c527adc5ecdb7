package statedb

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Err returns the error that has ended the database, if one has.
func (db *DB) Err() error { return context.Cause(db.failure) }

// Failed is closed once Err is not nil.
func (db *DB) Failed() <-chan struct{} { return db.failure.Done() }

// ErrDamaged says that the database will be deleted when it is next opened.
var ErrDamaged = errors.New("local state is damaged")

func (db *DB) damaged(cause error) {
	if f, err := db.dir.fs.Create(db.path(damageFile), ""); err == nil {
		_ = f.Close() // without the file, the next run finds the damage again
	}
	db.fail(fmt.Errorf("%w in %s: %w", ErrDamaged, db.dir.path, cause))
}

func (db *DB) broken(cause error) {
	db.fail(fmt.Errorf("local state in %s: %w", db.dir.path, cause))
}

// giveUp notes that a goroutine will never come back from Pebble.
func (db *DB) giveUp(cause error) {
	db.broken(cause)
	db.wedge.Do(func() { close(db.wedged) })
}

func (db *DB) isWedged() bool {
	select {
	case <-db.wedged:
		return true
	default:
		return false
	}
}

// guard runs a call into Pebble, which never returns if Pebble gives up.
func (db *DB) guard(call func() error) error {
	done := make(chan error, 1)
	go func() {
		defer func() {
			if p := recover(); p != nil {
				db.giveUp(fmt.Errorf("panic: %v", p))
			}
		}()
		done <- call()
	}()
	select {
	case err := <-done:
		return err
	case <-db.wedged:
		return db.Err()
	}
}

// logger keeps Pebble from printing, and from ending the host program.
type logger struct {
	db  *DB
	log *slog.Logger
}

func (l logger) Infof(string, ...any) {}

func (l logger) Errorf(format string, args ...any) {
	l.log.Warn("local state", "message", fmt.Sprintf(format, args...))
}

// Fatalf must not return, and Pebble's state does not allow a panic to unwind it.
func (l logger) Fatalf(format string, args ...any) {
	l.db.giveUp(fmt.Errorf(format, args...))
	select {}
}

// guardedFS keeps Pebble from seeing a directory fail to sync, at which it
// panics, maybe on a goroutine of its own.
type guardedFS struct {
	vfs.FS
	db *DB
}

func (fs guardedFS) Unwrap() vfs.FS { return fs.FS }

func (fs guardedFS) OpenDir(name string) (vfs.File, error) {
	dir, err := fs.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return guardedDir{dir, fs.db}, nil
}

type guardedDir struct {
	vfs.File
	db *DB
}

func (d guardedDir) Sync() error {
	if err := d.File.Sync(); err != nil {
		d.db.giveUp(err)
		select {}
	}
	return nil
}

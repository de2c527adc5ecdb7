package demo

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/penstock-go/penstock/internal/localpg"
)

// DeclarePostgres adds the flag -postgres. Call it before Parse.
func (f *Flags) DeclarePostgres() {
	flag.StringVar(&f.Postgres, "postgres", "", "write to the PostgreSQL database at `URL`, and not to a throwaway server")
}

// Table is a table that an example needs, with its columns as in CREATE TABLE.
type Table struct{ Name, Columns string }

// OpenPostgres connects to the database of -postgres, or else starts a
// throwaway server, and creates those of the tables that are missing. Call it
// before using f.Config. The pool is closed by [Flags.Close].
func (f *Flags) OpenPostgres(ctx context.Context, tables ...Table) (*pgxpool.Pool, error) {
	url := f.Postgres
	if url == "" {
		server, err := localpg.Start(ctx, localpg.Options{})
		if err != nil {
			return nil, fmt.Errorf("%w; or name a database with -postgres URL", err)
		}
		f.closers, url = append(f.closers, server.Close), server.URL()
	}
	f.nameThisRun()

	// The parser's error may quote the password, and an unescaped "/" in one
	// moves the rest of it into the database's name.
	config, err := pgxpool.ParseConfig(url)
	if err != nil || strings.Contains(config.ConnConfig.Database, "@") {
		return nil, errors.New("-postgres is not valid; it has the form postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded")
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	f.closers = append(f.closers, func() error { pool.Close(); return nil })
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	if err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return createTables(ctx, tx, tables) }); err != nil {
		return nil, fmt.Errorf("set up the database: %w", err)
	}
	return pool, nil
}

func createTables(ctx context.Context, tx pgx.Tx, tables []Table) error {
	for _, table := range tables {
		// Even for a table that exists, CREATE needs a wider permission.
		var exists bool
		if err := tx.QueryRow(ctx, "SELECT to_regclass($1) IS NOT NULL", pgx.QueryExecModeExec, table.Name).Scan(&exists); err != nil {
			return err
		}
		if exists {
			continue
		}
		// IF NOT EXISTS alone fails when two processes create one table.
		_, err := tx.Exec(ctx, fmt.Sprintf("SELECT pg_advisory_xact_lock(hashtext('penstock examples')); CREATE TABLE IF NOT EXISTS %s (%s)", table.Name, table.Columns))
		if err != nil {
			return fmt.Errorf("create table %s: %w", table.Name, err)
		}
	}
	return nil
}

package postgres

import (
	"context"
	"fmt"

	"github.com/penstock-go/penstock/checkpoint"
)

// LoadPlan implements [checkpoint.Database]. It writes nothing.
func (db *DB) LoadPlan(ctx context.Context, app string) ([]byte, error) {
	var plan []byte
	err := db.transact(ctx, fmt.Sprintf("load the plan of app %q", app), func(tx *transaction) error {
		if found, err := tx.findTables(ctx); !found {
			return err
		}
		return tx.scan(ctx, "SELECT (SELECT plan FROM "+db.tables.plans+" WHERE app = $1)", []any{app}, &plan)
	})
	return plan, err
}

// SavePlan implements [checkpoint.Database].
func (db *DB) SavePlan(ctx context.Context, app string, previous, next []byte) error {
	sql, args := "INSERT INTO "+db.tables.plans+" (app, plan) VALUES ($1, $2) ON CONFLICT DO NOTHING", []any{app, next}
	if previous != nil {
		sql, args = "UPDATE "+db.tables.plans+" SET plan = $2 WHERE app = $1 AND plan = $3", append(args, previous)
	}
	return db.transact(ctx, fmt.Sprintf("save the plan of app %q", app), func(tx *transaction) error {
		if err := tx.ensureTables(ctx); err != nil {
			return err
		}
		rows, err := tx.exec(ctx, sql, args...)
		if err == nil && rows == 0 {
			return fmt.Errorf("%w: the stored plan has changed", checkpoint.ErrFenced)
		}
		return err
	})
}

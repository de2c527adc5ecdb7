package testenv

import (
	"net/url"
	"os"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

// Postgres returns the URL of a new, empty database on the server in
// [PostgresVar], and skips the test if that is unset. The database is dropped
// with the test, even if connections to it remain.
func Postgres(tb testing.TB) string {
	tb.Helper()
	server := os.Getenv(PostgresVar)
	if server == "" {
		tb.Skipf("needs PostgreSQL: run `make test`, or set %s", PostgresVar)
	}
	u, err := url.Parse(server)
	if err != nil || u.Scheme == "" || u.Query().Has("dbname") { // err would show the password
		tb.Fatalf("%s must have the form postgres://USER:PASSWORD@HOST:PORT/DATABASE", PostgresVar)
	}
	name := "penstock_test_" + randomSuffix()
	execSQL(tb, server, "CREATE DATABASE "+name)
	tb.Cleanup(func() { execSQL(tb, server, "DROP DATABASE "+name+" WITH (FORCE)") })
	u.Path = "/" + name
	return u.String()
}

func execSQL(tb testing.TB, server, sql string) {
	tb.Helper()
	ctx, cancel := bounded(tb)
	defer cancel()
	conn, err := pgconn.Connect(ctx, server)
	if err != nil {
		tb.Fatalf("connect to the server in %s: %v", PostgresVar, err)
	}
	defer conn.Close(ctx)
	if err := conn.Exec(ctx, sql).Close(); err != nil {
		tb.Fatalf("%s: %v", sql, err)
	}
}

package main

import (
	"errors"
	"testing"

	"github.com/penstock-go/penstock/internal/testenv"
)

// The servers are named, so none is started. `make test` covers the other case.
func TestExitCodeIsTheCommands(t *testing.T) {
	t.Setenv(testenv.BrokersVar, "brokers")
	t.Setenv(testenv.PostgresVar, "postgres")
	for _, tc := range []struct {
		name, script string
		want         int
	}{
		{"variables are kept", `[ "$PENSTOCK_TEST_BROKERS $PENSTOCK_TEST_POSTGRES" = "brokers postgres" ]`, 0},
		{"failure", "exit 7", 7},
		{"killed", "kill -KILL $$", 128 + 9},
		{"SIGINT is passed on as SIGTERM", "kill -INT $PPID; exec sleep 60", 128 + 15},
	} {
		t.Run(tc.name, func(t *testing.T) {
			err, got := run("sh", []string{"-c", tc.script}), 0
			if exit, ok := errors.AsType[commandExit](err); ok {
				got = exit.code()
			} else if err != nil {
				t.Fatal(err)
			}
			if got != tc.want {
				t.Errorf("exit code %d, want %d", got, tc.want)
			}
		})
	}
}

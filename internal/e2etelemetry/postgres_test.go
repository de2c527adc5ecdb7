package e2etelemetry_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel/trace"

	"github.com/penstock-go/penstock/checkpoint/postgres"
	"github.com/penstock-go/penstock/internal/hook"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/stream"
)

// intoPostgres returns a topology whose table refuses long values. Before is called in each commit.
func (r *rig) intoPostgres(url string, link *testenv.Cable, before func(context.Context) error) (*stream.Topology, *pgxpool.Pool) {
	config, err := pgxpool.ParseConfig(url)
	must(r.T, err)
	config.ConnConfig.DialFunc = link.Dial
	pool, err := pgxpool.NewWithConfig(r.Context(), config)
	must(r.T, err)
	r.Cleanup(pool.Close)
	_, err = pool.Exec(r.Context(), "CREATE TABLE kept (value text CHECK (length(value) < 10))")
	must(r.T, err)
	topology := stream.NewTopology()
	topology.From(text(r.in)).Map(check).Into("kept", postgres.Batch(postgres.New(pool),
		func(ctx context.Context, tx pgx.Tx, records []processor.Record[string, string]) error {
			err := before(ctx)
			for _, record := range records {
				if err == nil {
					_, err = tx.Exec(ctx, "INSERT INTO kept VALUES ($1)", record.Value)
				}
			}
			return err
		}))
	return topology, pool
}

func TestADatabaseOutageLeavesTheAppLive(t *testing.T) {
	t.Parallel()
	url, r, link := testenv.Postgres(t), newRig(t, 1), new(testenv.Cable)
	var commits atomic.Int64
	topology, _ := r.intoPostgres(url, link, func(ctx context.Context) error {
		if commits.Add(1) == 1 {
			link.Cut(true)
		}
		if !trace.SpanFromContext(ctx).IsRecording() {
			return errors.New("a sink's context lacks the commit's span")
		}
		return nil
	})
	r.send(r.record("a", "1"), r.record("b", "2"))
	r.start(t.Context(), topology)

	r.await("penstock.commit.aborts", is(1), "penstock.commit.place=postgres", "error.type=transient")
	r.await("messaging.client.operation.duration", is(1), "error.type=transient")
	r.await("penstock.tasks.failing", is(1))
	r.awaitReadiness(http.StatusServiceUnavailable, "retrying a failure")
	link.Cut(false)
	r.awaitReady()
	r.await(consumed, is(2)) // though they were processed twice
	r.await("penstock.sink.rows", is(2))
	r.await("penstock.commit.phase.duration", some, "penstock.commit.place=postgres", "penstock.commit.phase=end")
	must(t, r.stop())

	// A task with nothing to commit must come back as well.
	r.start(hook.With(t.Context(), func(p hook.Point) {
		if p == hook.Assigned && commits.Swap(0) > 0 {
			link.Cut(true)
		}
	}), topology)
	r.awaitReadiness(http.StatusServiceUnavailable, "retrying a failure")
	link.Cut(false)
	r.awaitReady()
}

func TestRedactionCoversRowsThatTheDatabaseRejects(t *testing.T) {
	t.Parallel()
	url, r := testenv.Postgres(t), newRig(t, 1)
	r.config.DeadLetters = stream.DeadLetters{Accept: stream.AcceptAll, Redact: redact}
	topology, pool := r.intoPostgres(url, new(testenv.Cable), func(context.Context) error { return nil })
	r.send(r.record("a", "1"), r.record("b", " too long", header("card", secret)), r.record("c", "bad"))
	r.start(t.Context(), topology)

	r.await("penstock.dead_letters", is(1), "penstock.reason=rejected", "penstock.step=kept")
	r.await("penstock.dead_letters", is(1), "penstock.reason=error")
	r.await(consumed, is(3))
	r.await("penstock.sink.rows", is(1))
	var letters string
	must(t, pool.QueryRow(t.Context(), `SELECT string_agg(concat_ws(' ', record_offset, encode(key, 'escape'), encode(value, 'escape'),
		encode(header_values[1], 'escape'), error, detail), E'\n' ORDER BY record_offset) FROM penstock_dead_letters`).Scan(&letters))
	if strings.Contains(letters, secret) || !strings.HasPrefix(letters, "1 hidden ") || !strings.Contains(letters, "23514") || !strings.Contains(letters, "\n2 hidden ") {
		t.Errorf("the dead letters are:\n%s", letters)
	}
}

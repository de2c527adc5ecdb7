package e2edb

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/checkpoint/postgres"
	"github.com/penstock-go/penstock/internal/testenv"
)

// Each task locks one row, and waits until the other has too. So they must run
// at once, and then they deadlock.
func TestTasksCommitAtOnceUntilTheyDeadlock(t *testing.T) {
	t.Parallel()
	a := newApp(t, 2)
	pool := connect(t, testenv.Postgres(t), "CREATE TABLE sums (id int PRIMARY KEY, n int)", "INSERT INTO sums VALUES (0, 0), (1, 0)")
	var calls, running, locked atomic.Int64
	both := make(chan struct{})
	sink := postgres.Batch(postgres.New(pool), func(ctx context.Context, tx pgx.Tx, rs []record) error {
		defer running.Add(-1)
		call := calls.Add(1)
		if running.Add(1) > 1 && call > 3 { // the winner of the deadlock may still be at work during the third
			t.Errorf("call %d runs beside another", call)
		}
		for _, id := range []int32{rs[0].Source.Partition, 1 - rs[0].Source.Partition} {
			if _, err := tx.Exec(ctx, "UPDATE sums SET n = n + $1 WHERE id = $2", len(rs), id); err != nil {
				return err
			}
			if locked.Add(1) == 2 {
				close(both)
			}
			select {
			case <-both:
			case <-ctx.Done():
			}
		}
		return nil
	})
	a.start(func(in texts) { in.Into("sums", sink) })
	for round := 1; round <= 3; round++ {
		testenv.Produce(t, a.Brokers, &kgo.Record{Topic: a.in, Value: []byte("x")}, &kgo.Record{Topic: a.in, Partition: 1, Value: []byte("x")})
		awaitEqual(t, "the sums", fmt.Sprint(4*round), func() (sum string) {
			must(t, pool.QueryRow(t.Context(), "SELECT sum(n)::text FROM sums").Scan(&sum))
			return sum
		})
	}
}

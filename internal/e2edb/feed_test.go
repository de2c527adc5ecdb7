package e2edb

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/testenv"
)

// The input is a function of partition p and offset o, so SQL can tell from the
// stored offsets alone what every row must be. Some records lack their amount.
const inputSQL = `WITH input AS (
	SELECT partition p, o, partition || '-' || o id, partition || '-' || o % 7 account, o % 100 - 30 amount, o % 97 = 13 bad
	FROM penstock_offsets, generate_series(0, next_offset - 1) o)`

func transfer(p int32, o int64) (account, value string) {
	amount := fmt.Sprintf(`,"amount":%d`, o%100-30)
	if o%97 == 13 {
		amount = ""
	}
	return fmt.Sprint(p, "-", o%7), fmt.Sprintf(`{"id":"%d-%d"%s}`, p, o, amount)
}

// repeat calls f again and again, until it fails or stop is called.
func (a *app) repeat(pause time.Duration, f func(context.Context) error) (stop func()) {
	var stopped atomic.Bool
	var running sync.WaitGroup
	running.Go(func() {
		for ; !stopped.Load(); time.Sleep(pause) {
			ctx, cancel := context.WithTimeout(context.Background(), patience)
			err := f(ctx)
			if cancel(); err != nil {
				a.t.Error(err)
				return
			}
		}
	})
	stop = func() { stopped.Store(true); running.Wait() }
	a.t.Cleanup(stop)
	return stop
}

// feed keeps writing transfers. It returns how many each partition has, and how to stop it.
func (a *app) feed(partitions int32) (end *atomic.Int64, stop func()) {
	client := testenv.Client(a.t, a.Brokers, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	end = new(atomic.Int64)
	return end, a.repeat(25*time.Millisecond, func(ctx context.Context) error {
		var records []*kgo.Record
		for p := range partitions {
			for o := range int64(3) {
				account, value := transfer(p, end.Load()+o)
				records = append(records, &kgo.Record{Topic: a.in, Partition: p, Key: []byte(account), Value: []byte(value)})
			}
		}
		defer end.Add(3)
		return client.ProduceSync(ctx, records...).FirstErr()
	})
}

// watch keeps checking that each pair of queries gives the same rows, in one
// snapshot. Its result waits for a snapshot in which all partitions reach next.
func (a *app) watch(pool *pgxpool.Pool, partitions int, pairs ...[2]string) (reach func(next int64)) {
	sql := inputSQL + " SELECT (SELECT CASE count(next_offset) WHEN $1 THEN min(next_offset) ELSE -1 END FROM penstock_offsets), ''"
	for _, pair := range pairs {
		sql += fmt.Sprintf(" || coalesce((SELECT d::text FROM ((%[1]s EXCEPT ALL %[2]s) UNION ALL (%[2]s EXCEPT ALL %[1]s)) d LIMIT 1), '')", pair[0], pair[1])
	}
	var snapshots, reached atomic.Int64
	var failure atomic.Value
	a.repeat(50*time.Millisecond, func(ctx context.Context) error {
		var next int64
		var wrong string
		if err := pool.QueryRow(ctx, sql, partitions).Scan(&next, &wrong); err != nil {
			failure.Store(err.Error()) // the server is down, or the tables are yet to come
		} else if wrong != "" {
			return fmt.Errorf("in a snapshot, row %s is missing or should not be there", wrong)
		} else {
			reached.Store(next)
			snapshots.Add(1)
		}
		return nil
	})
	a.t.Cleanup(func() {
		a.t.Logf("checked %d snapshots; the last failure to take one: %v", snapshots.Load(), failure.Load())
	})
	return func(next int64) {
		a.t.Helper()
		before := snapshots.Load()
		testenv.Eventually(a.t, patience, fmt.Sprint("a snapshot at offset ", next), func() bool {
			if a.t.Failed() {
				a.t.FailNow()
			}
			return snapshots.Load() > before+1 && reached.Load() >= next
		})
	}
}

func (a *app) awaitOutput(p *testenv.Process, text string) {
	a.t.Helper()
	testenv.Eventually(a.t, patience, "the output "+text, func() bool { return strings.Contains(p.Output(), text) })
}

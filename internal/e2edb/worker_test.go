package e2edb

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/penstock-go/penstock/checkpoint/pebblesink"
	"github.com/penstock-go/penstock/checkpoint/postgres"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

// The test binary is also the worker.
func TestMain(m *testing.M) {
	if len(os.Args) == 7 && os.Args[1] == "worker" {
		c := stream.Config{Name: os.Args[2], Brokers: strings.Split(os.Args[3], ","), StateDir: os.Args[4], Group: stream.Group{SessionTimeout: 3 * time.Second}}
		if os.Args[5] == "true" {
			c.Partitions, c.Group = []int32{0}, stream.Group{}
		}
		log.Fatal(work(c, os.Args[6]))
	}
	testenv.MostlyWaiting(4)
	m.Run()
}

// worker starts a process that commits to "kafka", "pebble" or a PostgreSQL URL.
func (a *app) worker(dir, place string) *testenv.Process {
	return testenv.Start(a.t, os.Args[0], "worker", a.Name, strings.Join(a.Brokers, ","), dir, fmt.Sprint(a.Partitions != nil), place)
}

type running struct {
	ID      string `db:"id" json:"id"`
	Balance int64  `db:"balance" json:"amount"`
}

// work keeps running balances in a local store, and prints the partitions that it runs.
func work(c stream.Config, place string) error {
	t := stream.NewTopology()
	balances := store.New("balances", serde.String, serde.Int64, store.Local())
	rows := t.From(stream.NewTopic(c.Name+"-in", serde.String, serde.JSON[running]())).Process("add", func() processor.Func[string, running, running] {
		return func(c *processor.Context[string, running], r processor.Record[string, running]) error {
			before, _ := balances.Get(c, r.Key)
			r.Value.Balance += before
			balances.Put(c, r.Key, r.Value.Balance)
			c.Emit(r.Value)
			return nil
		}
	}, balances)
	lines, err := func() texts {
		return rows.Map(func(_ string, r running) (string, error) { return fmt.Sprint(r.ID, "=", r.Balance), nil })
	}, error(nil)
	switch place {
	case "kafka":
		lines().To(topic(c.Name + "-out"))
	case "pebble":
		var db *pebble.DB
		db, err = pebble.Open(filepath.Join(c.StateDir, "results"), &pebble.Options{})
		lines().Into("rows", pebblesink.Batch(pebblesink.New(db, []byte(reserved)), func(b *pebble.Batch, rs []record) (err error) {
			for _, r := range rs {
				err = errors.Join(err, appendLine(b, r.Value))
			}
			return err
		}))
	default:
		var pool *pgxpool.Pool
		pool, err = pgxpool.New(context.Background(), place)
		rows.Into("rows", postgres.Append(postgres.New(pool), "running", func(_ string, r running) (running, error) { return r, nil }))
	}
	if err != nil {
		return err
	}
	app, err := stream.NewApp(t, c)
	if err != nil {
		return err
	}
	go func() {
		for range time.Tick(50 * time.Millisecond) {
			var committed []int64
			for _, task := range app.Status() {
				if task.State == stream.Running {
					committed = append(committed, task.Inputs[0].Committed)
				}
			}
			fmt.Println("runs", strings.Trim(fmt.Sprint(committed), "[]"))
		}
	}()
	return app.Run(context.Background())
}

// Cdc mirrors a Debezium change topic into PostgreSQL, exactly once.
//
//	go run ./examples/cdc [-postgres URL] [FILE...]
//
// applies the files ("-" is standard input) or a built-in sample through an
// embedded broker, and prints the rows. Each line is a record's key and value,
// either of which may be null:
//
//	{"id":1} {"op":"c","before":null,"after":{"id":1,"name":"Ada"}}
//
// With -brokers it reads topic -in until it is interrupted.
//
// Records are those of Kafka Connect's JSON converter, with or without schemas.
// Table mirror has a row for each of the source's, with its key and its columns
// as jsonb, so it fits any table that has a primary key. Values stay as Debezium
// wrote them. A change that can't be mirrored, such as a truncate, stops it.
package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/penstock-go/penstock/checkpoint/postgres"
	"github.com/penstock-go/penstock/examples/internal/demo"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

var mirror = demo.Table{Name: "mirror", Columns: "topic text, id jsonb, data jsonb NOT NULL, PRIMARY KEY (topic, id)"}

func main() { demo.Main(run) }

func run(ctx context.Context) error {
	f := demo.NewFlags("cdc", "shop.public.customers", "")
	f.DeclarePostgres()
	if err := f.Parse("[FILE...]"); err != nil {
		return err
	}
	defer f.Close()
	pool, err := f.OpenPostgres(ctx, mirror)
	if err != nil {
		return err
	}

	t := stream.NewTopology()
	events := t.From(stream.NewTopic(f.In, serde.JSON[object](), serde.JSON[object]()))
	changes := events.Process("read", func() processor.Func[object, object, change] { return read })
	changes.Into("mirror", postgres.Batch(postgres.New(pool), apply))

	if f.Embedded() {
		return runOnFiles(ctx, f, t, pool)
	}
	return demo.Run(ctx, t, f.Config)
}

const (
	deleteRow = `DELETE FROM mirror WHERE topic = $1 AND id = $2`
	putRow    = `INSERT INTO mirror VALUES ($1, $2, $3) ON CONFLICT (topic, id) DO UPDATE SET data = excluded.data`
	// patchRow keeps the stored values of the columns in $4, and needs them all.
	patchRow = `UPDATE mirror SET data = $3::jsonb || (SELECT jsonb_object_agg(name, data -> name) FROM unnest($4::text[]) AS name)
		WHERE topic = $1 AND id = $2 AND data ?& $4`
)

var errNoEarlierValue = errors.New("the change leaves out a large column that did not change, and the mirror has no value for it; " +
	"give the source table REPLICA IDENTITY FULL, and take a new snapshot")

// apply makes the changes in order, in one round trip.
func apply(ctx context.Context, tx pgx.Tx, rs []processor.Record[object, change]) error {
	var batch pgx.Batch
	for _, r := range rs {
		switch c, topic := r.Value, r.Source.Topic; {
		case c.Row == nil:
			batch.Queue(deleteRow, topic, c.Key)
		case len(c.Unchanged) == 0:
			batch.Queue(putRow, topic, c.Key, c.Row)
		default:
			batch.Queue(patchRow, topic, c.Key, c.Row, c.Unchanged).Exec(func(tag pgconn.CommandTag) error {
				if tag.RowsAffected() == 0 {
					return errNoEarlierValue
				}
				return nil
			})
		}
	}
	if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
		return fmt.Errorf("change the mirror: %w", err)
	}
	return nil
}

package postgres

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/penstock-go/penstock/checkpoint"
)

// Open implements [checkpoint.Committer]. Its write waits for the lock of any
// commit in flight, so the offsets that it returns are settled.
func (db *DB) Open(ctx context.Context, t checkpoint.Task) (checkpoint.Checkpoint, error) {
	// A counter would give the same token twice in a database that went back in time.
	at := checkpoint.Checkpoint{Owner: rand.Int64(), Inputs: noPositions(t)}
	err := db.transact(ctx, "open task "+t.String(), func(tx *transaction) error {
		if err := tx.ensureTables(ctx); err != nil {
			return err
		}
		return tx.readPositions(ctx, at.Inputs, db.tables.openSQL(), t.App, t.Topics, t.Partition, at.Owner, t.Stage)
	})
	if err != nil {
		return checkpoint.Checkpoint{}, err
	}
	return at, nil
}

const positionColumns = "topic, coalesce(next_offset, -1), meta"

// Like advance, it locks rows in key order, so the two can't deadlock.
func (t ownTables) openSQL() string {
	return `INSERT INTO ` + t.offsets + ` (app, topic, partition, owner, stage)
SELECT $1::text, topic, $3::integer, $4::bigint, $5::text FROM unnest($2::text[]) topic ORDER BY topic COLLATE "C"
ON CONFLICT (app, topic, partition) DO UPDATE SET owner = excluded.owner, stage = excluded.stage
RETURNING ` + positionColumns
}

// Read implements [checkpoint.Committer]. It writes nothing.
func (db *DB) Read(ctx context.Context, t checkpoint.Task) ([]checkpoint.Position, error) {
	positions := noPositions(t)
	err := db.transact(ctx, "read the offsets of task "+t.String(), func(tx *transaction) error {
		if found, err := tx.findTables(ctx); !found {
			return err
		}
		sql := "SELECT " + positionColumns + " FROM " + db.tables.offsets + " WHERE app = $1 AND topic = ANY($2) AND partition = $3"
		return tx.readPositions(ctx, positions, sql, t.App, t.Topics, t.Partition)
	})
	if err != nil {
		return nil, err
	}
	return positions, nil
}

func noPositions(t checkpoint.Task) []checkpoint.Position {
	positions := make([]checkpoint.Position, len(t.Topics))
	for i, topic := range t.Topics {
		positions[i] = checkpoint.Position{Topic: topic, Next: checkpoint.None}
	}
	return positions
}

// readPositions replaces each of positions whose topic the query returns.
func (tx *transaction) readPositions(ctx context.Context, positions []checkpoint.Position, sql string, args ...any) error {
	var row checkpoint.Position
	return tx.each(ctx, sql, args, []any{&row.Topic, &row.Next, &row.Meta}, func() {
		positions[slices.IndexFunc(positions, func(p checkpoint.Position) bool { return p.Topic == row.Topic })] = row
	})
}

// A move is what one commit does to one offset row.
type move struct {
	task     checkpoint.Task
	owner    int64
	from, to checkpoint.Position
}

func (m move) fenced() error {
	return fmt.Errorf("postgres: commit task %v: %w: topic %q has another owner, or is no longer at offset %d",
		m.task, checkpoint.ErrFenced, m.from.Topic, m.from.Next)
}

// movesOf joins each task's consecutive epochs, and puts the rows in key order.
func movesOf(epochs []checkpoint.Epoch) ([]move, error) {
	var all, joined []move
	for _, e := range epochs {
		for i := range e.Task.Topics {
			all = append(all, move{e.Task, e.From.Owner, e.From.Inputs[i], e.To.Inputs[i]})
		}
	}
	byKey := func(a, b move) int {
		return cmp.Or(cmp.Compare(a.task.App, b.task.App), cmp.Compare(a.from.Topic, b.from.Topic), cmp.Compare(a.task.Partition, b.task.Partition))
	}
	slices.SortStableFunc(all, byKey)
	for _, m := range all {
		switch last := len(joined) - 1; {
		case last < 0 || byKey(joined[last], m) != 0:
			joined = append(joined, m)
		case joined[last].owner == m.owner && joined[last].to == m.from:
			joined[last].to = m.to
		default:
			return nil, m.fenced()
		}
	}
	return joined, nil
}

func (t ownTables) advanceSQL() string {
	return "UPDATE " + t.offsets + ` SET next_offset = nullif($7::bigint, -1), meta = $8, updated_at = now()
WHERE app = $1 AND topic = $2 AND partition = $3 AND owner = $4 AND coalesce(next_offset, -1) = $5 AND meta = $6`
}

// advance is the fence. It locks the offset rows until the transaction ends,
// and fails unless each is exactly as its owner last saw it.
func (tx *transaction) advance(ctx context.Context, moves []move) error {
	// One statement for all rows takes longer to plan than these take to run.
	pipeline := tx.wire().StartPipeline(ctx)
	pipeline.SendPrepare("", tx.db.tables.advanceSQL(), nil)
	number := func(n int64) []byte { return strconv.AppendInt(nil, n, 10) }
	for _, m := range moves {
		pipeline.SendQueryPrepared("", [][]byte{
			[]byte(m.task.App), []byte(m.from.Topic), number(int64(m.task.Partition)), number(m.owner),
			number(m.from.Next), []byte(m.from.Meta), number(m.to.Next), []byte(m.to.Meta),
		}, nil, nil)
	}
	stale, err := firstStale(pipeline, len(moves))
	if err = cmp.Or(err, pipeline.Close()); err != nil {
		return fmt.Errorf("postgres: store offsets: %w", tx.classify(err))
	}
	if stale >= 0 {
		return moves[stale].fenced()
	}
	return nil
}

// firstStale runs the pipeline's n updates, and returns the first that matched
// no row, or -1.
func firstStale(pipeline *pgconn.Pipeline, n int) (int, error) {
	if err := pipeline.Sync(); err != nil {
		return 0, err
	}
	for i := 0; i < n; {
		result, err := pipeline.GetResults()
		if err != nil {
			return 0, err
		}
		if update, ok := result.(*pgconn.ResultReader); ok { // the first is the statement's description
			if tag, err := update.Close(); err != nil || tag.RowsAffected() != 1 {
				return i, err
			}
			i++
		}
	}
	return -1, nil
}

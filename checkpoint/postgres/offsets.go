package postgres

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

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

// Like advanceSQL, it locks rows in key order, so the two can't deadlock.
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

// movesOf joins each task's consecutive epochs.
func movesOf(epochs []checkpoint.Epoch) ([]move, error) {
	type row struct {
		app, topic string
		partition  int32
	}
	var moves []move
	index := map[row]int{}
	for _, e := range epochs {
		for i, topic := range e.Task.Topics {
			m := move{e.Task, e.From.Owner, e.From.Inputs[i], e.To.Inputs[i]}
			key := row{e.Task.App, topic, e.Task.Partition}
			j, seen := index[key]
			switch {
			case !seen:
				index[key], moves = len(moves), append(moves, m)
			case moves[j].owner == m.owner && moves[j].to == m.from:
				moves[j].to = m.to
			default:
				return nil, m.fenced()
			}
		}
	}
	return moves, nil
}

// advance is the fence. It locks the offset rows until the transaction ends,
// and fails unless each is exactly as its owner last saw it.
func (tx *transaction) advance(ctx context.Context, moves []move) error {
	var (
		apps, topics, fromMetas, toMetas []string
		partitions                       []int32
		owners, froms, tos               []int64
	)
	for _, m := range moves {
		apps, topics, partitions = append(apps, m.task.App), append(topics, m.from.Topic), append(partitions, m.task.Partition)
		owners, froms, tos = append(owners, m.owner), append(froms, m.from.Next), append(tos, m.to.Next)
		fromMetas, toMetas = append(fromMetas, m.from.Meta), append(toMetas, m.to.Meta)
	}
	var n int
	moved := make([]bool, len(moves))
	args := []any{apps, topics, partitions, owners, froms, fromMetas, tos, toMetas}
	if err := tx.each(ctx, tx.db.tables.advanceSQL(), args, []any{&n}, func() { moved[n-1] = true }); err != nil {
		return fmt.Errorf("postgres: store offsets: %w", err)
	}
	if i := slices.Index(moved, false); i >= 0 {
		return moves[i].fenced()
	}
	return nil
}

// An UPDATE alone would lock rows in whatever order its plan has.
func (t ownTables) advanceSQL() string {
	return `WITH locked AS (
	SELECT m.* FROM ` + t.offsets + ` o
	JOIN unnest($1::text[], $2::text[], $3::integer[], $4::bigint[], $5::bigint[], $6::text[], $7::bigint[], $8::text[])
		WITH ORDINALITY m (app, topic, partition, owner, from_offset, from_meta, to_offset, to_meta, n)
		ON (o.app, o.topic, o.partition) = (m.app, m.topic, m.partition)
	WHERE o.owner = m.owner AND coalesce(o.next_offset, -1) = m.from_offset AND o.meta = m.from_meta
	ORDER BY o.app, o.topic, o.partition
	FOR UPDATE OF o
)
UPDATE ` + t.offsets + ` o SET next_offset = nullif(m.to_offset, -1), meta = m.to_meta, updated_at = now()
FROM locked m WHERE (o.app, o.topic, o.partition) = (m.app, m.topic, m.partition)
RETURNING m.n`
}

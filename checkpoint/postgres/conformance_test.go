package postgres_test

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/checkpoint/checkpointtest"
	"github.com/penstock-go/penstock/checkpoint/postgres"
	"github.com/penstock-go/penstock/internal/child"
	"github.com/penstock-go/penstock/processor"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "")
	checkpointtest.Run(t, subject(d, d.url, appendSink))
}

// Every pool has pgx's default settings, and they all share one server connection.
func TestConformanceBehindPgBouncer(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "")
	checkpointtest.Run(t, subject(d, startPgBouncer(t, d.url), batchSink))
}

func subject(d database, url string, newSink sinkOf[int, int]) checkpointtest.Subject {
	return checkpointtest.Subject{New: func(tb testing.TB) checkpointtest.Place {
		d := d.emptied(tb, "CREATE TABLE t (k integer CHECK (k >= 0), v integer)")
		render := func(sink checkpoint.Sink[int, int], ids ...int) checkpoint.Write {
			var rs []processor.Record[int, int]
			for _, id := range ids {
				rs = append(rs, put(id, 0))
			}
			w, err := sink.Render(rs)
			must(tb, err)
			return w
		}
		sinks := map[checkpoint.Committer]checkpoint.Sink[int, int]{}
		write := func(c checkpoint.Committer, ids ...int) checkpoint.Write {
			if sinks[c] == nil {
				sinks[c] = newSink(c.(*postgres.DB))
				must(tb, sinks[c].Check(tb.Context()))
			}
			return render(sinks[c], ids...)
		}
		return checkpointtest.Place{
			Committer: func(checkpoint.Task) checkpoint.Committer { return postgres.New(newPool(tb, url)) },
			Write:     write,
			Committed: func() []int {
				rows, _ := d.pool.Query(tb.Context(), "SELECT k FROM t")
				ids, err := pgx.CollectRows(rows, pgx.RowTo[int])
				must(tb, err)
				return ids
			},
			Rejected: func(c checkpoint.Committer) checkpoint.Write { return write(c, -1) },
			Failing: func(c checkpoint.Committer) checkpoint.Write {
				return render(postgres.Batch(c.(*postgres.DB), func(ctx context.Context, tx pgx.Tx, _ []processor.Record[int, int]) error {
					_, err := tx.Exec(ctx, "SELECT FROM missing")
					return err
				}), 0)
			},
		}
	}}
}

// Workers use every kind of statement that pgx would prepare under a name.
func TestWorkersShareOneServerConnection(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "CREATE TABLE t (k integer PRIMARY KEY, v integer); CREATE TABLE log (k integer)")
	bouncer := startPgBouncer(t, d.url)
	const workers, commits = 3, 5
	var wg sync.WaitGroup
	defer wg.Wait()
	for worker := range workers {
		db := postgres.New(newPool(t, bouncer))
		upsert := upsertSink[int, int](db)
		must(t, upsert.Check(t.Context()))
		r := start(t, postgres.Batch(db, func(ctx context.Context, tx pgx.Tx, rs []processor.Record[int, int]) error {
			var batch pgx.Batch
			batch.Queue("INSERT INTO log VALUES ($1)", rs[0].Key)
			if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
				return err
			}
			if _, err := tx.CopyFrom(ctx, pgx.Identifier{"log"}, []string{"k"}, pgx.CopyFromRows([][]any{{rs[0].Key}})); err != nil {
				return err
			}
			return tx.QueryRow(ctx, "INSERT INTO log VALUES ($1) RETURNING k", rs[0].Key).Scan(new(int))
		}))
		r.task.Partition = int32(worker + 1)
		r.open()
		wg.Go(func() {
			for i := range commits {
				record := put(worker, i)
				e, _ := r.epoch(record)
				w, _ := upsert.Render([]processor.Record[int, int]{record})
				e.Writes = append(e.Writes, w)
				if err := db.Commit(t.Context(), []checkpoint.Epoch{e}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	d.want("SELECT k, v, count(*) FROM t JOIN log USING (k) GROUP BY k ORDER BY k", "(0,4,15) (1,4,15) (2,4,15)")
}

// startPgBouncer returns a URL for the same database through a transaction
// pooler with one server connection.
func startPgBouncer(t *testing.T, direct string) string {
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/pgbouncer"); err != nil {
			t.Skip("needs PgBouncer: run `sudo apt-get install pgbouncer`")
		}
	}
	server, err := pgx.ParseConfig(direct)
	must(t, err)
	addrs, err := child.FreeAddrs(1)
	must(t, err)
	host, port, err := net.SplitHostPort(addrs[0])
	must(t, err)

	// Unlike t.TempDir, this can be given to another user.
	dir, err := os.MkdirTemp("", "penstock-pgbouncer-") //nolint:usetesting // see above
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	must(t, os.WriteFile(filepath.Join(dir, "users"), fmt.Appendf(nil, "%q %q\n", server.User, server.Password), 0o644))
	must(t, os.WriteFile(filepath.Join(dir, "pgbouncer.ini"), fmt.Appendf(nil, `[databases]
* = host=%s port=%d
[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
auth_type = plain
auth_file = users
pool_mode = transaction
default_pool_size = 1
`, server.Host, server.Port, host, port), 0o644))

	cmd := exec.Command(program, "pgbouncer.ini")
	cmd.Dir = dir
	if os.Geteuid() == 0 { // which PgBouncer refuses
		nobody, err := user.Lookup("nobody")
		must(t, err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		must(t, os.Chown(dir, uid, gid))
		child.RunAs(cmd, uid, gid)
	}
	log := filepath.Join(dir, "log")
	process, err := child.StartLogged(cmd, syscall.SIGKILL, log)
	must(t, err)
	t.Cleanup(process.Kill)

	u := url.URL{Scheme: "postgres", User: url.UserPassword(server.User, server.Password), Host: addrs[0], Path: server.Database, RawQuery: "sslmode=disable"}
	if err := process.Await(t.Context(), newPool(t, u.String()).Ping); err != nil {
		t.Fatalf("start PgBouncer: %v\n%s", err, child.LogTail(log))
	}
	return u.String()
}

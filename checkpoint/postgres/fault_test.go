package postgres_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/checkpoint/postgres"
	"github.com/penstock-go/penstock/internal/hook"
	"github.com/penstock-go/penstock/internal/localpg"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/processor"
)

const (
	ledger     = "CREATE TABLE t (k integer, v text);"
	keyedTable = "CREATE TABLE t (k integer PRIMARY KEY, v text);"
	allRows    = "SELECT k, v FROM t ORDER BY k, v"
)

// A trap takes over the first write to the server that holds its marker.
type trap struct {
	marker []byte
	spring func(server net.Conn, data []byte) (int, error)
	armed  atomic.Bool
}

func (t *trap) install(c *pgxpool.Config) {
	c.ConnConfig.TLSConfig, c.ConnConfig.Fallbacks = nil, nil
	dial := c.ConnConfig.DialFunc
	c.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return trappedConn{conn, t}, nil
	}
}

type trappedConn struct {
	net.Conn
	*trap
}

func (c trappedConn) Write(data []byte) (int, error) {
	if bytes.Contains(data, c.marker) && c.armed.CompareAndSwap(true, false) {
		return c.spring(c.Conn, data)
	}
	return c.Conn.Write(data)
}

func TestCommitIsLostOnTheWay(t *testing.T) {
	t.Parallel()
	shared := newDatabase(t, "")
	for name, tc := range map[string]struct {
		spring func(net.Conn, []byte) (int, error)
		next   int64
		rows   string
	}{
		"request": {func(server net.Conn, data []byte) (int, error) {
			return len(data), server.Close()
		}, 1, "(0,a)"},
		"reply": {func(server net.Conn, data []byte) (int, error) {
			defer server.Close()
			_, errWrite := server.Write(data)
			_, errRead := io.ReadFull(server, make([]byte, 1))
			return len(data), errors.Join(errWrite, errRead)
		}, 2, "(0,a) (1,b)"},
	} {
		t.Run(name, func(t *testing.T) {
			d := shared.emptied(t, ledger)
			trap := &trap{marker: []byte("commit\x00"), spring: tc.spring}
			r := start(t, appendSink[int, string](postgres.New(newPool(t, d.url, trap.install))))
			r.commit(put(0, "a"))
			trap.armed.Store(true)
			wantError(t, r.try(t.Context(), put(1, "b")), "unknown")
			r.wantOpenAt(tc.next)
			d.want(allRows, tc.rows)
		})
	}
}

// A plain read would return the old offset, and the record would count twice.
func TestSilentServerIsGivenUpOn(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, ledger)
	swallow := &trap{marker: []byte("commit\x00"), spring: func(server net.Conn, data []byte) (int, error) {
		_, errWrite := server.Write(data)
		_, errRead := server.Read(make([]byte, 1024)) // the reply, while the socket stays open
		return len(data), errors.Join(errWrite, errRead)
	}}
	pool := newPool(t, d.url, swallow.install)
	r := start(t, appendSink[int, string](postgres.New(pool, postgres.Options{Timeout: 2 * time.Second})))
	r.commit(put(0, "a"))
	swallow.armed.Store(true)
	wantError(t, r.try(t.Context(), put(1, "b")), "unknown")
	r.wantOpenAt(2)
}

func TestOpenWaitsForACommitInFlight(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, ledger)
	a := start(t, appendSink[int, string](postgres.New(d.pool)))
	var (
		wg    sync.WaitGroup
		found checkpoint.Checkpoint
		err   error
	)
	defer wg.Wait()
	must(t, a.try(hook.With(t.Context(), func(hook.Point) {
		wg.Go(func() {
			found, err = postgres.New(d.pool, postgres.Options{Timeout: time.Minute}).Open(t.Context(), task)
		})
		testenv.Eventually(t, 8*time.Second, "Open to wait", func() bool {
			return d.query("SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'") != ""
		})
	}), put(0, "a")))
	if wg.Wait(); err != nil || found.Inputs[0].Next != 1 {
		t.Errorf("Open returned %v and %v, want offset 1", found, err)
	}
}

func TestFrozenOwnerDoesNotBlockItsSuccessor(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		sink   sinkOf[int, string]
		marker string
		// whole says that nothing of the marked message is sent.
		whole bool
	}{
		"before COMMIT":      {appendSink[int, string], "commit\x00", true},
		"during COPY":        {appendSink[int, string], "frozen", false},
		"inside a statement": {upsertSink[int, string], "frozen", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDatabase(t, keyedTable)
			frozen, wake := make(chan struct{}), make(chan struct{})
			trap := &trap{marker: []byte(tc.marker), spring: func(server net.Conn, data []byte) (int, error) {
				cut := bytes.Index(data, []byte(tc.marker))
				if tc.whole {
					cut = 0
				}
				n, _ := server.Write(data[:cut])
				close(frozen)
				select {
				case <-wake:
				case <-t.Context().Done():
				}
				rest, err := server.Write(data[cut:])
				return n + rest, err
			}}
			options := postgres.Options{Timeout: 3 * time.Second}
			a := start(t, tc.sink(postgres.New(newPool(t, d.url, trap.install), options)))
			a.commit(put(0, "a"))

			// An operator's transaction, older than any timeout, must survive.
			operator, err := d.pool.Begin(t.Context())
			must(t, err)
			defer func() { must(t, operator.Commit(t.Context())) }()

			trap.armed.Store(true)
			woke := make(chan error, 1)
			go func() { woke <- a.try(t.Context(), put(1, "frozen")) }()
			select {
			case <-frozen:
			case err := <-woke:
				t.Fatalf("the commit ended before it froze: %v", err)
			}
			b := start(t, tc.sink(postgres.New(d.pool, options)))
			b.commit(put(1, "b"))
			close(wake)
			if err := <-woke; !processor.IsTransient(err) {
				t.Errorf("the woken owner's commit returned %v, want a transient error", err)
			}
			b.wantOpenAt(2)
			d.want(allRows, "(0,a) (1,b)")
		})
	}
}

func TestKilledBackends(t *testing.T) {
	t.Parallel()
	shared := newDatabase(t, "")
	for name, sink := range allSinks[int, string]() {
		t.Run(name, func(t *testing.T) {
			// A sequence outlives the rollback, so only the first such row kills.
			d := shared.emptied(t, keyedTable+`CREATE SEQUENCE kills;
CREATE FUNCTION kill() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
	IF nextval('kills') = 1 THEN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(5); END IF;
	RETURN NEW;
END $$;
CREATE TRIGGER kill BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.v = 'b') EXECUTE FUNCTION kill()`)
			r := start(t, sink(postgres.New(newPool(t, d.url, func(c *pgxpool.Config) { c.ConnConfig.RuntimeParams["application_name"] = "victim" }))))
			kill := func() {
				d.exec("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'victim'")
			}
			r.commit(put(0, "a"))

			wantError(t, r.try(t.Context(), put(1, "b")), "transient")
			r.wantOpenAt(1)
			wantError(t, r.try(hook.With(t.Context(), func(hook.Point) { kill() }), put(1, "b")), "unknown")
			r.wantOpenAt(1)
			r.commit(put(1, "b"))
			d.want(allRows, "(0,a) (1,b)")
			d.want(deadOffsets, "")
		})
	}
}

func TestServerOfItsOwn(t *testing.T) {
	t.Parallel()
	if os.Getenv(testenv.PostgresVar) == "" {
		t.Skipf("needs PostgreSQL: run `make test`, or set %s", testenv.PostgresVar)
	}
	// With these settings, a crash loses every commit that does not insist.
	server, err := localpg.Start(t.Context(), localpg.Options{Settings: map[string]string{"synchronous_commit": "off", "wal_writer_delay": "10s"}})
	if errors.Is(err, localpg.ErrNotInstalled) {
		t.Skip(err)
	}
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	d := connect(t, server.URL(), ledger)
	r := start(t, appendSink[int, string](postgres.New(d.pool)))
	restart := func() {
		must(t, server.Restart(t.Context()))
		d.pool.Reset()
	}

	t.Log("a crash keeps what was acknowledged")
	r.commit(put(0, "a"))
	must(t, server.Stop(true))
	wantError(t, r.try(t.Context(), put(1, "b")), "transient")
	_, err = r.sink.Database().Open(t.Context(), task)
	wantError(t, err, "transient")
	wantError(t, r.sink.Check(t.Context()), "transient")
	if strings.Contains(err.Error(), d.pool.Config().ConnConfig.Password) {
		t.Errorf("the error shows the password")
	}
	must(t, server.Restart(t.Context()))
	r.wantOpenAt(1)

	t.Log("a database that goes back in time is followed")
	backup := filepath.Join(t.TempDir(), "backup")
	must(t, server.Stop(false))
	must(t, exec.Command("cp", "-a", server.Dir(), backup).Run())
	restart()
	r.commit(put(1, "b"))
	must(t, server.Stop(true))
	must(t, os.RemoveAll(server.Dir()))
	must(t, exec.Command("cp", "-a", backup, server.Dir()).Run())
	restart()
	wantError(t, r.try(t.Context(), put(2, "c")), "fenced", "offset 2")
	r.wantOpenAt(1)
	r.commit(put(1, "b"), put(2, "c"))
	d.want(allRows, "(0,a) (1,b) (2,c)")

	t.Log("a standby is waited for")
	must(t, server.Stop(false))
	must(t, os.WriteFile(filepath.Join(server.Dir(), "standby.signal"), nil, 0o666))
	must(t, os.Chmod(filepath.Join(server.Dir(), "standby.signal"), 0o666))
	restart()
	wantError(t, r.try(t.Context(), put(3, "d")), "transient", "25006")
	d.exec("SELECT pg_promote()")
	r.wantOpenAt(3)
	d.want(deadOffsets, "")
}

// The pool's old connection stays read-only, like one to a demoted primary.
func TestReadOnlyConnectionsAreDropped(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, ledger)
	pool := newPool(t, d.url, func(c *pgxpool.Config) { c.MaxConns = 1 })
	r := start(t, appendSink[int, string](postgres.New(pool)))
	_, err := pool.Exec(t.Context(), "SET default_transaction_read_only = on")
	must(t, err)
	wantError(t, r.try(t.Context(), put(0, "a")), "transient", "read-only")
	r.wantOpenAt(checkpoint.None)
	r.commit(put(0, "a"))
}

// asNewRole returns a pool whose role has only these grants.
func asNewRole(d database, grants string) (pool *pgxpool.Pool, role string) {
	role = "penstock_test_" + strings.ToLower(rand.Text())
	d.exec("CREATE ROLE " + role + ";" + strings.ReplaceAll(grants, "ROLE", role))
	d.tb.Cleanup(func() { d.exec("DROP OWNED BY " + role + "; DROP ROLE " + role) })
	return newPool(d.tb, d.url, func(c *pgxpool.Config) { c.ConnConfig.RuntimeParams["role"] = role }), role
}

func TestChangesUnderARunningAppMakeNoDeadLetter(t *testing.T) {
	t.Parallel()
	shared := newDatabase(t, "")
	raise := func(code string) string {
		return `CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no' USING ERRCODE = '` + code + `'; END $$;
CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()`
	}
	for _, tc := range []struct{ name, change, kind, mention string }{
		{"permission", "REVOKE ALL ON t FROM ROLE", "fatal", "permission denied"},
		{"column", "ALTER TABLE t DROP v", "fatal", `column "v"`},
		{"table", "DROP TABLE t", "fatal", "does not exist"},
		{"required column", "ALTER TABLE t ADD w integer NOT NULL", "fatal", `column "w" is NOT NULL`},
		{"sequence", "CREATE SEQUENCE s MAXVALUE 2; GRANT ALL ON s TO ROLE; ALTER TABLE t ADD w integer DEFAULT nextval('s'); SELECT setval('s', 2)", "fatal", "run out"},
		{"disk full", raise("53100"), "transient", "53100"},
		{"deadlock", raise("40P01"), "transient", "40P01"},
		{"serialization", raise("40001"), "transient", "40001"},
		{"timeout", raise("57014"), "transient", "57014"},
		{"wraparound", raise("54000"), "fatal", "54000"},
	} {
		for name, sink := range allSinks[int, string]() {
			if name == "Batch" && tc.name == "required column" {
				continue // we don't know the columns of the user's SQL
			}
			t.Run(tc.name+"/"+name, func(t *testing.T) {
				d := shared.emptied(t, keyedTable)
				pool, role := asNewRole(d, "GRANT ALL ON t TO ROLE")
				r := start(t, sink(postgres.New(pool)))
				d.exec(strings.ReplaceAll(tc.change, "ROLE", role))
				wantError(t, r.try(t.Context(), put(0, "a"), put(1, "b")), tc.kind, tc.mention)
				r.wantOpenAt(checkpoint.None)
				d.want(deadOffsets, "")
			})
		}
	}
}

func TestAlteredColumnIsNoticed(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "CREATE TABLE t (k integer PRIMARY KEY, v smallint)")
	r := start(t, upsertSink[int, int](postgres.New(d.pool)))
	d.exec("ALTER TABLE t ALTER v TYPE bigint")
	r.commit(put(0, 1<<20))
	d.want(allRows, "(0,1048576)")

	// These two types have the same size.
	r = start(t, appendSink[int, int](postgres.New(d.pool)))
	d.exec("ALTER TABLE t ALTER v TYPE double precision")
	wantError(t, r.try(t.Context(), put(1, 5)), "transient", "altered")
	r.open()
	r.commit(put(1, 5))
	d.want(allRows, "(0,1048576) (1,5)")
	d.want(deadOffsets, "")
}

// While it waits for the first row, neither Commit nor Open may hold a later one.
func TestOffsetRowsAreLockedInOneOrder(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "")
	db := postgres.New(d.pool, postgres.Options{Timeout: time.Minute})
	var epochs []checkpoint.Epoch
	for partition := range int32(2) {
		// Rows are stored, and given, in the reverse of their key order.
		task := checkpoint.Task{App: "app", Partition: 1 - partition, Topics: []string{"b", "a"}}
		at, err := db.Open(t.Context(), task)
		must(t, err)
		epochs = append(epochs, checkpoint.Epoch{Task: task, From: at, To: at})
	}
	for name, blocked := range []func() error{
		func() error { return db.Commit(t.Context(), epochs) },
		func() error { _, err := db.Open(t.Context(), epochs[1].Task); return err },
	} {
		done := make(chan error, 1)
		must(t, pgx.BeginFunc(t.Context(), d.pool, func(tx pgx.Tx) error {
			if _, err := tx.Exec(t.Context(), "SELECT FROM penstock_offsets WHERE topic = 'a' AND partition = 0 FOR UPDATE"); err != nil {
				return err
			}
			go func() { done <- blocked() }()
			testenv.Eventually(t, 8*time.Second, fmt.Sprint("call ", name, " to wait"), func() bool {
				return d.query("SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'") != ""
			})
			_, err := tx.Exec(t.Context(), "SELECT FROM penstock_offsets FOR UPDATE NOWAIT")
			return err
		}))
		must(t, <-done)
	}
}

package e2edb

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/internal/localpg"
	"github.com/penstock-go/penstock/internal/testenv"
)

func TestLedgerIsExactThroughFaults(t *testing.T) {
	t.Parallel()
	testenv.RealKafka(t)
	testenv.Postgres(t) // a sign that PostgreSQL is installed
	// JIT compiling would take longer than the checks.
	server, err := localpg.Start(t.Context(), localpg.Options{Settings: map[string]string{"jit": "off"}})
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	a, pool, ledger := newApp(t, 2), connect(t, server.URL()), testenv.Build(t, "../../examples/ledger")
	number := func(sql string) (n int64) {
		// The pool may hold connections to a server that has since stopped.
		testenv.Eventually(t, patience, sql, func() bool { return pool.QueryRow(t.Context(), sql).Scan(&n) == nil })
		return n
	}
	start := func(url, dir string) *testenv.Process {
		return testenv.Start(t, ledger, "-brokers", strings.Join(a.Brokers, ","), "-app", a.Name, "-in", a.in, "-state-dir", dir,
			"-postgres", url, "-dead-letters", "-X", "session.timeout.ms=3000")
	}
	end, stopFeed := a.feed(2)
	reach := a.watch(pool, 2,
		[2]string{"SELECT id, account, amount FROM input WHERE NOT bad", "TABLE entries"},
		[2]string{"SELECT account, sum(amount) FROM input WHERE NOT bad GROUP BY account", "TABLE balances"},
		[2]string{"SELECT p, o FROM input WHERE bad", "SELECT partition, record_offset FROM penstock_dead_letters"})
	goesOn := func(after string) {
		t.Helper()
		t.Log(after)
		reach(end.Load() + 10)
	}
	proxy := newProxy(t, server.URL())
	p := start(proxy.url, a.StateDir)
	goesOn("the start")

	for _, at := range []moment{beforeCommit, afterCommit} {
		proxy.hold(at, p.Kill)
		p = start(proxy.url, a.StateDir)
		goesOn("SIGKILL")
	}

	proxy.hold(afterCommit, func() {})
	a.awaitOutput(p, "commit outcome unknown")
	goesOn("a lost reply to COMMIT")

	proxy.hold(beforeCommit, func() {
		if number("SELECT count(pg_terminate_backend(pid, 5000)) FROM pg_stat_activity WHERE state = 'idle in transaction'") == 0 {
			t.Fatal("no backend was killed")
		}
	})
	goesOn("a killed backend")

	backup := server.Dir() + ".old"
	proxy.hold(beforeCommit, func() { must(t, server.Stop(true)) })
	must(t, exec.CommandContext(t.Context(), "cp", "-a", server.Dir(), backup).Run())
	must(t, server.Restart(t.Context()))
	goesOn("a crash of the server")

	// The app is kept out until the test has seen the offsets go back.
	const progress = "SELECT sum(next_offset)::bigint FROM penstock_offsets"
	proxy.hold(beforeBegin, func() {
		before := number(progress)
		proxy.down.Store(true)
		must(t, server.Stop(true))
		must(t, os.RemoveAll(server.Dir()))
		must(t, os.Rename(backup, server.Dir()))
		must(t, server.Restart(t.Context()))
		if now := number(progress); now >= before {
			t.Fatalf("the offsets went from %d to %d, and not back", before, now)
		}
		proxy.down.Store(false)
	})
	goesOn("a database put back in time")

	// First the owner freezes with an epoch in hand, and then with its locks too.
	for _, at := range []moment{beforeBegin, beforeCommit} {
		var successor *testenv.Process
		fenced := proxy.fenced.Load()
		proxy.hold(at, func() {
			p.Freeze()
			successor = start(server.URL(), t.TempDir())
			goesOn("a takeover")
		})
		p.Thaw()
		if at == beforeBegin {
			testenv.Eventually(t, patience, "the old owner's commit to be fenced", func() bool { return proxy.fenced.Load() > fenced })
		}
		goesOn("a frozen owner woke")
		must(t, successor.Stop())
		goesOn("the successor left")
	}

	stopFeed()
	reach(end.Load())
	must(t, p.Stop())
}

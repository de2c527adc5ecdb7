package e2edb

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/penstock-go/penstock/checkpoint/pebblesink"
	"github.com/penstock-go/penstock/internal/testenv"
)

// awaitRunning waits until a worker runs exactly so many tasks, and each has committed up to next.
func (a *app) awaitRunning(p *testenv.Process, tasks int, next int64) {
	a.t.Helper()
	testenv.Eventually(a.t, patience, fmt.Sprint(tasks, " tasks at offset ", next), func() bool {
		out := p.Output()
		line, _, _ := strings.Cut(out[max(0, strings.LastIndex(out, "runs ")):], "\n")
		fields := strings.Fields(line)
		return len(fields) == tasks+1 && fields[0] == "runs" && !slices.ContainsFunc(fields[1:], func(field string) bool {
			committed, _ := strconv.ParseInt(field, 10, 64)
			return committed < next
		})
	})
}

// balancesBelow returns the worker's lines for a partition's first records.
func balancesBelow(p int32, next int64) (lines []string) {
	var balances [7]int64
	for o := range next {
		if o%97 != 13 {
			balances[o%7] += o%100 - 30
		}
		lines = append(lines, fmt.Sprint(p, "-", o, "=", balances[o%7]))
	}
	return lines
}

func (a *app) watchBalances(url string, partitions int) (reach func(int64)) {
	return a.watch(connect(a.t, url, "CREATE TABLE running (id text, balance bigint)"), partitions, [2]string{
		"SELECT id, sum(CASE WHEN bad THEN 0 ELSE amount END) OVER (PARTITION BY account ORDER BY o) FROM input", "TABLE running"})
}

// moveAwayAndBack calls killed with the directory of each worker that it kills.
func (a *app) moveAwayAndBack(place string, killed func(dir string)) (end int64) {
	fed, stopFeed := a.feed(2)
	home, away := a.StateDir, a.t.TempDir()
	kill := func(p *testenv.Process, dir string) { p.Kill(); killed(dir) }
	first := a.worker(home, place)
	a.awaitRunning(first, 2, 10)
	for range 2 { // the second time, both directories have the partition's past
		second := a.worker(away, place)
		a.awaitRunning(first, 1, 0)
		a.awaitRunning(second, 1, fed.Load()+10)
		kill(second, away)
		a.awaitRunning(first, 2, fed.Load()+10)
	}
	kill(first, home)
	first = a.worker(home, place)
	a.awaitRunning(first, 2, fed.Load()+10)
	kill(first, home)
	must(a.t, os.RemoveAll(home))
	first = a.worker(home, place)
	a.awaitRunning(first, 2, fed.Load()+10)
	stopFeed()
	a.awaitRunning(first, 2, fed.Load())
	kill(first, home)
	return fed.Load()
}

func TestLocalStoreMovesAwayAndBack(t *testing.T) {
	t.Parallel()
	url, a := testenv.Postgres(t), newApp(t, 2)
	reach := a.watchBalances(url, 2)
	reach(a.moveAwayAndBack(url, func(string) {}))
}

func TestPebbleMovesAwayAndBack(t *testing.T) {
	t.Parallel()
	a := newApp(t, 2)
	var got []string
	end := a.moveAwayAndBack("pebble", func(dir string) {
		db, err := pebble.Open(filepath.Join(dir, "results"), &pebble.Options{})
		must(t, err)
		defer db.Close()
		positions, err := pebblesink.New(db, []byte(reserved)).Positions(a.Name)
		must(t, err)
		got = linesOf(t, db)
		want := append(balancesBelow(0, positions[a.in][0]), balancesBelow(1, positions[a.in][1])...)
		slices.Sort(got)
		if slices.Sort(want); len(got) == 0 || !slices.Equal(got, want) {
			t.Fatalf("the directory's %d rows are not the %d below its offsets %v", len(got), len(want), positions)
		}
	})
	if int64(len(got)) != 2*end {
		t.Fatalf("the directory has %d rows in the end, want %d", len(got), 2*end)
	}
}

func TestTwoProcessesAreGivenOnePartition(t *testing.T) {
	t.Parallel()
	contend := func(t *testing.T, a *app, place string) (end int64) {
		a.Partitions = []int32{0}
		fed, stopFeed := a.feed(1)
		one := a.worker(t.TempDir(), place)
		a.awaitRunning(one, 1, 10)
		other := a.worker(t.TempDir(), place)
		testenv.Eventually(t, patience, "one to give up", func() bool { return strings.Contains(one.Output()+other.Output(), "fenced again and again") })
		one.Kill()
		other.Kill()
		stopFeed()
		a.awaitRunning(a.worker(t.TempDir(), place), 1, fed.Load())
		return fed.Load()
	}
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		url, a := testenv.Postgres(t), newApp(t, 1)
		reach := a.watchBalances(url, 1)
		reach(contend(t, a, url))
	})
	t.Run("kafka", func(t *testing.T) {
		t.Parallel()
		a := newApp(t, 1)
		awaitEqual(t, "the output", fmt.Sprint(balancesBelow(0, contend(t, a, "kafka"))), func() string {
			var lines []string
			for _, r := range testenv.ReadCommitted(t, a.Brokers, a.out) {
				lines = append(lines, string(r.Value))
			}
			return fmt.Sprint(lines)
		})
	})
}

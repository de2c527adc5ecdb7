package sweep

import (
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/internal/audit"
	"github.com/penstock-go/penstock/internal/hook"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/stream"
)

// seedsVar replaces the seeds that run by default with one, or with a range such as 0-9999.
const seedsVar = "PENSTOCK_TEST_SEEDS"

// pointsOf returns the points that an app reaches. For Pebble, before-commit and
// committed are the two sides of its batch.
func pointsOf(c committer) (points []point) {
	hooks := []hook.Point{
		hook.Assigned, hook.Opened, hook.Sealed, hook.BeforeCommit, hook.Committed, hook.BeforeFlush, hook.Flushed, hook.Revoked, hook.Closing,
	}
	switch c {
	case toKafka:
		hooks = append(hooks, hook.Restoring, hook.Producing, hook.Produced)
		points = []point{sent("InitProducerID"), sent("Produce"), answered("TxnOffsetCommit"), sent("EndTxn"), answered("EndTxn")}
	case toPostgres:
		points = []point{sent("ping"), answered("UPDATE"), sent("COMMIT"), answered("COMMIT")}
	}
	for _, h := range hooks {
		points = append(points, point(h))
	}
	return points
}

// A cell is one combination that the sweep is sure to try.
type cell struct {
	committer committer
	point     point
	kind      kind
	kip848    bool
}

// requests returns some that the app sends again and again.
func (c cell) requests() []string {
	names := []string{"Fetch", "Metadata", "ListOffsets", "ApiVersions", "FindCoordinator", "DescribeConfigs"}
	if c.kip848 {
		names = append(names, "ConsumerGroupHeartbeat", "ConsumerGroupHeartbeat")
	} else {
		names = append(names, "Heartbeat", "JoinGroup", "SyncGroup", "LeaveGroup")
	}
	switch c.committer {
	case toKafka:
		return append(names, "AddOffsetsToTxn", "Produce", "TxnOffsetCommit", "OffsetFetch", "ListTransactions")
	case toPostgres:
		return append(names, "SQL", "SQL", "UPDATE", "OffsetCommit")
	}
	return names
}

var swept = []kind{crash, freeze, lostRequest, lostReply}

// grid has each fault at each point in its first half, under the group protocols
// in turn. The second half has the same under the other protocol.
func grid() (cells []cell) {
	for half := range 2 {
		for _, c := range []committer{toKafka, toPostgres, toPebble} {
			for i, p := range pointsOf(c) {
				for j, k := range swept {
					cells = append(cells, cell{c, p, k, (half+i+j)%2 == 1})
				}
			}
		}
	}
	return cells
}

// A plan is all that a seed decides. Seeds go round the grid, and draw the rest.
type plan struct {
	setting
	// rough is for seeds past the first round. They have more of everything,
	// lose disks, and meet a fault while they recover from the last.
	rough                  bool
	workers                int
	minRecords, maxRecords int
	txnTimeout             time.Duration
	faults                 []fault
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func planOf(seed uint64, cells []cell) plan {
	c, r := cells[seed%uint64(len(cells))], rand.New(rand.NewPCG(seed, 0))
	p := plan{
		seed: seed, committer: c.committer, txnV1: r.IntN(3) == 0, latency: oneOf(r, 0, 5*time.Millisecond, 40*time.Millisecond),
		parts:    oneOf(r, 0, 0, 0, 0, audit.Window, audit.Window, audit.Join, audit.Shuffle, audit.Alarm),
		assignor: oneOf(r, stream.CooperativeSticky, stream.CooperativeSticky, stream.Range),
		workers:  oneOf(r, 2, 2, 2, 2, 3), minRecords: 1, maxRecords: oneOf(r, 0, 0, 0, 5), txnTimeout: oneOf(r, sessionTimeout/2, 3*sessionTimeout),
	}
	if p.partitions = int32(p.workers); c.kip848 {
		p.assignor = oneOf(r, stream.BrokerUniform, stream.BrokerRange)
	}
	draw := func(k kind, at point) fault {
		return fault{k, at, oneOf(r, 0, 0, 0, 1), oneOf(r, sessionTimeout/4, 2*sessionTimeout, 2*sessionTimeout), oneOf(r, 0, 50, 100), r.IntN(2) == 0 || at == sent("ping")}
	}
	p.faults = []fault{draw(c.kind, c.point)}
	if p.rough = seed >= uint64(len(cells)); p.rough {
		p.parts |= audit.Part(r.IntN(2*int(audit.HandOver)) & r.IntN(2*int(audit.HandOver)))
		p.workers, p.partitions, p.minRecords = oneOf(r, 2, 3), oneOf[int32](r, 3, 4), r.IntN(2)
		for range r.IntN(5) {
			at := oneOf(r, pointsOf(c.committer)...)
			if r.IntN(2) == 0 {
				at = oneOf(r, sent, answered)(oneOf(r, c.requests()...))
			}
			f := draw(oneOf(r, crash, freeze, lostRequest, lostReply, lateRequest, cancel), at)
			f.skip = r.IntN(4)
			p.faults = append(p.faults, f)
		}
		r.Shuffle(len(p.faults), func(i, j int) { p.faults[i], p.faults[j] = p.faults[j], p.faults[i] })
	}
	if c.committer != toKafka {
		p.parts = 0
	}
	p.configure = func(c *stream.Config) {
		c.MinRecords, c.MaxRecords, c.TransactionTimeout = p.minRecords, p.maxRecords, p.txnTimeout
	}
	return p
}

func (p plan) String() string {
	return fmt.Sprintf("%s, %s, %d workers, parts %05b, transaction version 1 %t, latency %v, %d to %d records, transaction timeout %v: %v",
		p.committer, p.assignor, p.workers, p.parts, p.txnV1, p.latency, p.minRecords, p.maxRecords, p.txnTimeout, p.faults)
}

func seeds(t *testing.T, cells []cell) (first, last uint64) {
	given := os.Getenv(seedsVar)
	if given == "" && testenv.RaceFlags() != nil {
		// The detector is slow. This is the first half of the grid, and all of it for Kafka.
		return 0, uint64(len(cells)/2 + len(swept)*len(pointsOf(toKafka)) - 1)
	} else if given == "" {
		return 0, uint64(len(cells) - 1)
	}
	from, to, isRange := strings.Cut(given, "-")
	if !isRange {
		to = from
	}
	first, errFirst := strconv.ParseUint(from, 10, 63)
	last, errLast := strconv.ParseUint(to, 10, 63)
	if errFirst != nil || errLast != nil || first > last {
		t.Fatalf("%s is %q; want a seed, or a range such as 0-9999", seedsVar, given)
	}
	return first, last
}

func TestMain(m *testing.M) {
	debug.SetGCPercent(400) // worlds are small, and make much garbage
	m.Run()
}

func TestSweep(t *testing.T) {
	t.Parallel()
	var shared *server
	if os.Getenv(testenv.PostgresVar) != "" {
		shared = newServer(t, 500*time.Millisecond)
	}
	cells := grid()
	first, last := seeds(t, cells)
	for seed := first; seed <= last; seed++ {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			p := planOf(seed, cells)
			if p.server = shared; p.committer == toPostgres && shared == nil {
				t.Skipf("needs PostgreSQL: run `make test`, or set %s", testenv.PostgresVar)
			}
			t.Parallel()
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("plan: %v\nto run it again:\n\t%s=%d make test PKGS=./internal/sweep ARGS='-run TestSweep -count 20'", p, seedsVar, seed)
				}
			})
			if _, err := simulate(t, p.setting, p.script); err != nil {
				t.Error(err)
			}
		})
	}
}

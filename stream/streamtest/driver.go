// Package streamtest runs a topology in a test, with no broker and no disk.
//
// It uses the app's real tasks, codecs, partitioning and internal topics, and
// replaces only the places that they read from and commit to. Database sinks
// render their rows, but those are committed to memory; see [Driver.Sunk].
//
//	d := streamtest.New(t, topology, stream.Config{}, 4)
//	d.Send(payments, "ann", 5, d.Now())
//	d.Crash(streamtest.CommitUnknown)
//	if err := d.Drain(); err != nil {
//		t.Fatal(err)
//	}
//	got := d.Read(balances)
//
// [Driver.Advance] closes windows and fires timers, and [Driver.App] answers
// queries. The examples of package [stream] run on a driver.
package streamtest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/engine"
	"github.com/penstock-go/penstock/internal/global"
	"github.com/penstock-go/penstock/internal/opaque"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/query"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/stream"
)

// TB is what a driver needs of a *testing.T, to end a test that misuses it.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
}

// outsideTest is the TB of a driver that has none.
type outsideTest struct{}

func (outsideTest) Helper()                           {}
func (outsideTest) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

// Driver is an app with all of its partitions. It runs only inside [Driver.Drain],
// on the caller's goroutine.
type Driver struct {
	tb     TB
	app    *stream.App
	board  *query.Board
	config engine.Config
	layout plan.Layout
	limits task.Limits

	width   int32 // of input and output topics
	topics  map[string]*topic
	globals map[*global.Def]*replica
	workers []*worker
	epochs  []checkpoint.Epoch // those committed that have rows for sinks
	dead    []processor.Error
	crashes []CrashPoint

	now    time.Time
	looks  int64 // how often idle tasks have seen the end of their input anew
	latest int64 // event time
}

// New returns a driver in which each input and output topic has that many
// partitions. The config needs no name, brokers or state directory. A topology
// or config that [stream.NewApp] refuses ends the test.
//
// Outside a test, as in an Example, tb may be nil. Misuse is then a panic.
func New(tb TB, t *stream.Topology, c stream.Config, partitions int32) *Driver {
	if tb == nil {
		tb = outsideTest{}
	}
	tb.Helper()
	c.Name, c.Brokers, c.StateDir = cmp.Or(c.Name, "test"), []string{"unused"}, "unused"
	app, err := stream.NewApp(t, c)
	if err != nil {
		tb.Fatalf("streamtest: %v", err)
	}
	if partitions < 1 {
		tb.Fatalf("streamtest: a topic can't have %d partitions", partitions)
	}
	d := &Driver{tb: tb, app: app, config: opaque.Open(app).Config(), width: partitions, topics: map[string]*topic{}, globals: map[*global.Def]*replica{}, now: time.Now().Truncate(time.Millisecond)}
	d.Limit(1<<20, 64<<20)

	external := map[string]int32{}
	for _, t := range d.config.Plan.Topics() {
		if t.Kind == plan.External {
			external[t.Name] = partitions
		}
	}
	if d.layout, err = d.config.Plan.Lay(external); err != nil {
		tb.Fatalf("streamtest: %v", err)
	}
	d.board = query.NewBoard(d.layout, alone{})
	opaque.Open(app).Queries().Serve(d.board)
	for name, n := range d.layout.Partitions {
		d.topics[name] = &topic{logs: make([][]wire.Batch, n)}
	}
	for _, stage := range d.layout.Stages {
		for p := range d.layout.Width(stage) {
			d.workers = append(d.workers, newWorker(d, stage, p))
		}
	}
	return d
}

// Limit sets about how many bytes each task may hold in an epoch before it
// commits, and in its stores' caches. An epoch of 1 commits after each record
// that has an effect, so that tables show every update.
func (d *Driver) Limit(epoch, cache int) {
	d.limits = task.Limits{Epoch: max(epoch, 1), Cache: cache, Load: 8}
}

// CrashPoint is a moment at which a commit can be cut short.
type CrashPoint int

// The crash points. After each, tasks open again from what is committed.
const (
	// BeforeCommit loses the epoch, and all that every task has in memory.
	BeforeCommit CrashPoint = iota + 1
	// CommitUnknown commits the epoch, but its task never hears so.
	CommitUnknown
	// BeforeLocalWrite commits the epoch, and then loses all that every task has
	// in memory before the local stores are updated.
	BeforeLocalWrite
	// LoseState is BeforeLocalWrite, and loses the local stores too.
	LoseState
)

// Crash makes the next commit crash. Several calls apply to as many commits,
// and a zero point lets one succeed.
func (d *Driver) Crash(at CrashPoint) { d.crashes = append(d.crashes, at) }

// maxRetries is how often Drain retries one record's transient error.
const maxRetries = 100

// Drain runs until everything that was sent is processed and committed. It
// returns the error that would stop the app. It retries a transient error at
// once, and returns it if it comes a hundred times in a row.
func (d *Driver) Drain() error {
	// Time crosses a repartition as idle tasks report it, a stage in each round.
	for round := 0; round <= len(d.layout.Stages); round++ {
		crashes := len(d.crashes)
		if err := d.run(); err != nil {
			return err
		}
		if d.looks++; len(d.crashes) < crashes {
			round = -1 // a task that opens has forgotten the reports that it had read
		}
	}
	for _, table := range d.globals {
		table.Passed(table.Now())
	}
	return nil
}

// Advance drains, moves a clock on in every partition, and drains again. Event
// time moves from the latest that any task has reached.
func (d *Driver) Advance(clock processor.Clock, by time.Duration) error {
	if err := d.Drain(); err != nil {
		return err
	}
	if clock == processor.WallTime {
		d.now = d.now.Add(by)
	} else {
		d.latest += by.Milliseconds()
		for _, w := range d.workers {
			w.floor = d.latest
		}
	}
	return d.Drain()
}

// Now returns the wall clock as the app sees it. It stands still, but for Advance.
func (d *Driver) Now() time.Time { return d.now }

func (d *Driver) run() error {
	for busy := true; busy; {
		busy = false
		for _, w := range d.workers {
			worked, err := w.step()
			if w.retries++; err == nil || worked {
				w.retries = 0
			}
			if err != nil && (!processor.IsTransient(err) || w.retries >= maxRetries) {
				w.retries = 0
				return err
			}
			busy = busy || worked || err != nil
		}
	}
	return nil
}

// DeadLetters returns the dead letters committed so far.
func (d *Driver) DeadLetters() []processor.Error { return slices.Clone(d.dead) }

// step runs the task until it stops by itself, and commits what it did.
func (w *worker) step() (worked bool, err error) {
	d := w.driver
	if err := d.loadGlobals(); err != nil {
		return false, err
	}
	if w.task == nil {
		if err := w.open(); err != nil {
			return false, err
		}
	}
	w.task.Trim(d.limits.Cache)
	raised := !w.task.Muted() && w.task.RaiseTime(w.floor)
	_, _, failure := w.task.Run(d.now, d.limits, new(atomic.Bool))
	if _, ofRecord := task.Failed(failure); failure != nil && !ofRecord {
		return w.broken(failure)
	}
	if !w.task.Dirty() && !raised {
		return false, failure
	}
	sealed, err := w.task.Seal()
	if err != nil {
		return w.broken(err)
	}
	if crashed := d.commit(w, sealed); crashed {
		return true, nil
	}
	return true, failure
}

func (w *worker) broken(err error) (worked bool, _ error) {
	w.task = nil
	if errors.Is(err, task.ErrRedo) {
		w.careful = true
		return true, nil
	}
	return false, err
}

func (d *Driver) commit(w *worker, s *task.Sealed) (crashed bool) {
	var crash CrashPoint
	if len(d.crashes) > 0 && !s.Muted {
		crash, d.crashes = d.crashes[0], d.crashes[1:]
	}
	if crash != BeforeCommit && !s.Muted {
		for _, write := range s.Writes {
			if run, ok := write.(*wire.Run); ok {
				d.append(run)
			}
		}
		d.latest = max(d.latest, s.Time)
		if w.committed, d.dead = s.To, append(d.dead, s.Dead...); s.Parts != nil {
			d.epochs = append(d.epochs, s.Epoch)
		}
	}
	if crash == 0 {
		w.keep(s)
		return false
	}
	for _, other := range d.workers {
		if other == w || crash != CommitUnknown {
			other.task, other.careful = nil, false
		}
		if crash == LoseState {
			other.forget()
			clear(d.globals)
		}
	}
	return true
}

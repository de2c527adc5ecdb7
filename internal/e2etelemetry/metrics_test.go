package e2etelemetry_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/hook"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

func check(_, value string) (string, error) {
	if strings.HasSuffix(value, "bad") {
		return "", fmt.Errorf("%s won't do", value) // a user's error may well quote its record
	}
	return value, nil
}

func latest(_, next string) string { return next }

// latestByKey keeps state in its one stage.
func (r *rig) latestByKey(options ...store.Option) *stream.Topology {
	t := stream.NewTopology()
	t.From(text(r.in)).Map(check).Reduce("latest", latest, options...).To(text(r.out))
	return t
}

func (r *rig) copies() *stream.Topology {
	t := stream.NewTopology()
	t.From(text(r.in)).Map(check).To(text(r.out))
	return t
}

const consumed = "messaging.client.consumed.messages"

func TestMetricsCountWhatIsCommitted(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.config.DeadLetters.Accept = stream.AcceptAll
	records := []*kgo.Record{r.record("a", "1"), r.record("b", "bad"), r.record("c", "2"), r.record("d", ""), r.record("", "3"), r.record("", "4")}
	records[3].Value, records[4].Key, records[5].Key = nil, nil, nil
	for _, record := range records {
		record.Timestamp = time.Now().Add(-time.Hour)
	}
	r.send(records...)
	r.start(t.Context(), r.latestByKey())

	r.await(consumed, is(6), topic(r.in), "messaging.destination.partition.id=0", "messaging.system.name=kafka", "messaging.operation.name=process")
	r.await("messaging.client.sent.messages", is(2), topic(r.out), "messaging.operation.type=send")
	r.await("messaging.client.sent.messages", is(2), topic(r.config.Name+"-latest-changelog"))
	r.await("penstock.dead_letters", is(1), topic(r.in), "penstock.reason=error")
	r.await("penstock.dead_letters", is(1), "penstock.reason=tombstone", "penstock.step=Reduce latest")
	r.await("penstock.dead_letters", is(2), "penstock.reason=no_key")
	r.await("messaging.process.duration", some, "penstock.stage="+r.in)
	r.await("messaging.client.operation.duration", some, "messaging.operation.name=commit", "messaging.operation.type=settle")
	for phase := range strings.FieldsSeq("seal queue write offsets end store") {
		r.await("penstock.commit.phase.duration", some, "penstock.commit.place=kafka", "penstock.commit.phase="+phase)
	}
	r.await("penstock.rebalances", some)
	r.await("penstock.ready", is(1))
	r.await("penstock.tasks", is(1), "penstock.task.state=running")
	r.await("penstock.tasks.failing", is(0))
	r.await("penstock.input.lag", is(0), topic(r.in))
	r.await("penstock.event_time.lag", between(3600, 4200))
	r.await("penstock.memory.usage", some, "penstock.memory.use=stores")
	r.await("penstock.memory.limit", some)
	r.await("penstock.disk.usage", some)

	r.await("penstock.input.paused", is(0), topic(r.in))
	must(t, r.app.Pause())
	must(t, r.app.Commit(t.Context()))
	r.send(r.record("e", "5"), r.record("f", "6"))
	r.await("penstock.input.paused", is(1), topic(r.in), "penstock.reason=user")
	r.await("penstock.input.lag", is(2), topic(r.in))
	r.await("penstock.memory.usage", some, "penstock.memory.use=queues")
	must(t, r.app.Resume())
	r.await(consumed, is(8))

	must(t, r.stop())
	if gauge := r.collect()["penstock.input.lag"]; gauge != nil {
		t.Errorf("an app that has stopped still reports a lag: %v", gauge)
	}
}

func TestLogsAreQuietWhenAllIsWell(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	r.send(r.record("a", "1"))
	r.start(t.Context(), r.latestByKey())
	r.read(r.out, 1)
	first, stopFirst := r.app, r.stop

	r.start(t.Context(), r.latestByKey())
	testenv.Eventually(t, patience, "a task to move", func() bool { return len(first.Status()) == 1 && len(r.app.Status()) == 1 })
	r.await("penstock.rebalances", func(n float64) bool { return n >= 3 }) // one alone, and one each together
	r.awaitReady()
	must(t, errors.Join(stopFirst(), r.stop()))
	if log := r.log.String(); log != "" {
		t.Errorf("a start, a rebalance, a restore and a stop logged:\n%s", log)
	}
}

func TestSkipsAreCountedByReason(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.config.SkipMissing, r.config.MaxLag = true, 3
	r.send(r.record("a", "1"))
	r.start(t.Context(), r.copies())
	r.await(consumed, is(1))
	must(t, r.stop())

	for range 7 {
		r.send(r.record("a", "1"))
	}
	var before kadm.Offsets
	before.AddOffset(r.in, 0, 3, -1)
	deleted, err := kadm.NewClient(testenv.Client(t, r.config.Brokers)).DeleteRecords(t.Context(), before)
	must(t, errors.Join(err, deleted.Error()))
	r.start(t.Context(), r.copies())
	r.await("penstock.input.skipped", is(2), topic(r.in), "penstock.reason=missing")
	r.await("penstock.input.skipped", is(5), topic(r.in), "penstock.reason=max_lag")
}

func TestARestoreShowsItsProgressAndStaysLive(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.start(t.Context(), r.latestByKey())
	for i := range 3 { // a batch of the changelog each
		r.send(r.record(fmt.Sprint(i), "1"))
		r.await(consumed, is(float64(i+1)))
	}
	must(t, r.stop())

	r.config.StateDir = t.TempDir()
	gate := make(chan struct{})
	open := sync.OnceFunc(func() { close(gate) })
	defer open()
	var batches atomic.Int64
	r.start(hook.With(t.Context(), func(p hook.Point) {
		if p == hook.Restoring && batches.Add(1) == 2 {
			<-gate
		}
	}), r.latestByKey())
	r.await("penstock.restore.progress", between(0, 1), "penstock.stage="+r.in, "penstock.task.state=restoring")
	r.await("penstock.restore.remaining", between(0, 6))
	r.await("penstock.ready", is(0))
	r.awaitReadiness(http.StatusServiceUnavailable, r.in+"/0 is restoring")
	open()
	r.awaitReady()
}

func TestTheReplayOfALocalStoreShowsItsProgress(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.config.CommitInterval = time.Millisecond
	var replaying atomic.Bool
	topology := func() *stream.Topology {
		topology := stream.NewTopology()
		topology.From(text(r.in)).Map(func(_, value string) (string, error) {
			if replaying.Load() {
				time.Sleep(50 * time.Millisecond)
			}
			return value, nil
		}).Reduce("latest", latest, store.Local()).To(text(r.out))
		return topology
	}
	var records []*kgo.Record
	for range 2000 {
		records = append(records, r.record("a", "1"))
	}
	r.send(records...)
	r.start(t.Context(), topology())
	r.await(consumed, is(2000))
	must(t, r.stop())

	r.config.StateDir = t.TempDir()
	replaying.Store(true)
	r.start(t.Context(), topology())
	r.await("penstock.restore.progress", between(0, 1))
	r.awaitReadiness(http.StatusServiceUnavailable, "is restoring")
	replaying.Store(false)
	r.awaitReady()
	r.await(consumed, is(2000)) // a replay counts nothing
}

func TestStandbysAreCountedAndNeedNoReadiness(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.config.Standbys = 1
	r.send(r.record("a", "1"))
	r.start(t.Context(), r.latestByKey())
	r.await(consumed, is(1))
	r.config.MeterProvider, r.metrics = newMeters()
	r.start(t.Context(), r.latestByKey())
	r.await("penstock.tasks", is(1), "penstock.task.state=standby")
	r.await("penstock.restore.remaining", is(0), "penstock.task.state=standby")
	r.awaitReady()
}

func TestAGlobalTableIsNotReadyUntilItIsLoaded(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send(r.record("a", "1"), r.record("b", "2"))
	gate := make(chan struct{})
	open := sync.OnceFunc(func() { close(gate) })
	defer open()
	topology := stream.NewTopology()
	topology.Global(text(r.in).WithTime(func(_, _ string) time.Time {
		<-gate
		return time.UnixMilli(1)
	}), "all")
	topology.From(text(r.out))
	r.start(t.Context(), topology)
	r.awaitReadiness(http.StatusServiceUnavailable, "global table all is loading")
	r.await("penstock.global_table.lag", is(2), topic(r.in), "penstock.store=all")
	open()
	r.awaitReady()
	r.await("penstock.global_table.lag", is(0))
}

func TestLateRecordsAreCountedAsLate(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	late := r.record("a", "2")
	late.Timestamp = time.Now().Add(-time.Hour)
	r.send(r.record("a", "1"), late)
	topology := stream.NewTopology()
	topology.From(text(r.in)).Distinct("once", time.Minute)
	r.start(t.Context(), topology)
	r.await("penstock.dead_letters", is(1), "penstock.reason=late")
}

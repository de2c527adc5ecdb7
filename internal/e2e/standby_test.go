package e2e

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/assign"
	"github.com/penstock-go/penstock/internal/hook"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

// manyKeys are more than two partitions can restore without a warm-up.
const manyKeys = 3 * assign.Slack

func (r *rig) feedMany() {
	var records []*kgo.Record
	for i := range manyKeys {
		records = append(records, r.next("key-"+strconv.Itoa(i)))
	}
	r.send(records...)
}

// fill leaves changelogs of several batches, the first of which is small.
func (r *rig) fill() {
	r.feed(20)
	r.exact()
	r.feedMany()
	r.exact()
}

func standbys(n int) option { return func(c *stream.Config) { c.Standbys = n } }

// inRestore returns a context under which the snag is in the way of restores.
func (s *snag) inRestore() context.Context {
	return hook.With(context.Background(), func(p hook.Point) {
		if p == hook.Restoring {
			s.meet()
		}
	})
}

// backs waits until the instance has n standbys, which lack nothing from before the call.
func (i *instance) backs(n int) (all []stream.StandbyStatus) {
	i.rig.Helper()
	now := time.Now()
	testenv.Eventually(i.rig, patience, fmt.Sprintf("%d current standbys", n), func() bool {
		all = i.Standbys()
		return len(all) == n && !slices.ContainsFunc(all, func(s stream.StandbyStatus) bool { return s.WarmUp || s.Stores[0].Current.Before(now) })
	})
	return all
}

// coldRestores counts the restores that began with an empty store.
func (i *instance) coldRestores() int {
	return len(regexp.MustCompile(`msg="restored a store".* from=0 `).FindAllString(i.log.String(), -1))
}

func TestNewInstanceWarmsUpBeforeItTakesATask(t *testing.T) {
	r := newRig(t, 2)
	topology, restoring := r.through(tally), r.newSnag()
	first := r.start(topology, func(c *stream.Config) { c.StateCleanupDelay = time.Millisecond })
	first.uses(stream.Membership{Protocol: "classic", Assignor: stream.WarmSticky})
	r.fill()

	restoring.set.Store(true)
	second := r.startUnder(restoring.inRestore(), topology)
	r.receive(restoring.hit, "the warm-up")
	r.feed(40)
	r.exact()
	warming := second.Standbys()
	if len(first.Status()) != 2 || len(warming) != 1 || !warming[0].WarmUp || warming[0].Lag < assign.Slack || !warming[0].Stores[0].Current.IsZero() {
		t.Fatalf("the first instance runs %+v, and the second follows %+v", first.Status(), warming)
	}
	restoring.release()
	if moved := second.settled(1)[0].Task; moved.Partition != warming[0].Task.Partition || second.coldRestores() != 1 {
		t.Errorf("%v moved, after %d cold restores", moved, second.coldRestores())
	}
	second.backs(0)
	r.feedMany()
	r.exact()

	// The first instance deletes what has moved, and only that.
	testenv.Eventually(t, patience, "the cleanup", func() bool { return strings.Contains(first.log.String(), "deleted the state") })
	r.feedMany()
	second.stop()
	first.settled(2)
	if r.exact(); first.coldRestores() != 1 {
		t.Errorf("the first instance made %d cold restores, want 1", first.coldRestores())
	}
}

func TestRestoreShowsProgressAndHoldsUpNoOtherTask(t *testing.T) {
	r := newRig(t, 2)
	topology, restoring := r.through(tally), r.newSnag()
	first := r.start(topology)
	r.fill()
	first.stop()

	r.dir = t.TempDir()
	restoring.set.Store(true)
	second := r.startUnder(restoring.inRestore(), topology)
	r.receive(restoring.hit, "the restore")
	r.feed(40)
	r.await(r.out, 20+manyKeys+1)
	tasks := slices.DeleteFunc(second.Status(), func(s stream.TaskStatus) bool { return len(s.Stores) == 0 })
	if len(tasks) != 1 || tasks[0].State != stream.Restoring {
		t.Fatalf("the tasks with a restore are %+v", tasks)
	}
	if s := tasks[0].Stores[0]; s.Name != "tally" || s.From != 0 || s.Next == 0 || s.Lag() < assign.Slack {
		t.Errorf("the restore is at %+v", s)
	}
	restoring.release()
	r.exact()
}

// With little memory these keys make a large restore. It must
// leave the loader at the open transaction, and go on behind it.
func TestLargeRestoreGoesThroughALoader(t *testing.T) {
	r := newRig(t, 1)
	topology := r.through(tally)
	first := r.start(topology)
	r.fill()
	r.feedMany()
	r.exact()
	end := r.begin(r.poison())
	r.feedMany()
	r.exact()
	first.stop()

	r.dir = t.TempDir()
	second := r.start(topology, leastMemory)
	second.until(1, "to wait for the transaction", func(s stream.TaskStatus) bool { return len(s.Stores) == 1 && s.Stores[0].Next > 2*manyKeys })
	end(kgo.TryAbort)
	r.feedMany()
	r.exact()
	_, err := os.Stat(filepath.Join(r.dir, r.app, "0", "load"))
	r.check(err)
}

// The kill leaves changelog records in an open transaction, which the standby must never show.
func TestStandbyTakesOverInTheMiddleOfATransaction(t *testing.T) {
	t.Parallel()
	r := rigOn(t, testenv.RealKafka(t), 2)
	topology := r.through(tally)
	victim := r.startDoomed(topology, standbys(1), onlySessionsExpire)
	r.fill()
	heir := r.start(topology, standbys(1), onlySessionsExpire)
	heir.settled(1)
	victim.backs(1)
	r.feedMany()
	r.exact()
	heir.backs(1)

	victim.kill()
	heir.settled(2)
	heir.backs(0)
	r.feedMany()
	if r.exact(); heir.coldRestores() != 2 {
		t.Errorf("%d cold restores, want only those of the warm-up and the standby", heir.coldRestores())
	}
}

// Without the standby, the idle instance would get the task for having less to do.
func TestStandbyTakesOverAfterSIGKILL(t *testing.T) {
	t.Parallel()
	r := rigOn(t, testenv.RealKafka(t), 1)
	seen := r.follow(func(record *kgo.Record) (int64, error) { return int64(binary.BigEndian.Uint64(record.Value)), nil })
	victim := r.spawn(testenv.Build(t, worker), t.TempDir(), "-count", "-X", "num.standby.replicas=1", "-X", "session.timeout.ms=6000", "-X", "heartbeat.interval.ms=100")
	r.feedMany()
	seen.reach(manyKeys, victim)

	topology := stream.NewTopology()
	topology.From(text(r.in)).Count("totals").To(stream.NewTopic(r.out, serde.String, serde.Int64))
	heir := r.start(topology, standbys(1))
	heir.backs(1)
	idle := r.start(topology, standbys(1))
	r.inStep(idle, heir)
	victim.Kill()
	r.feedMany()
	seen.reach(manyKeys + 2*manyKeys)
	heir.settled(1)
	idle.backs(1)
	if seen.finish(manyKeys + 2*manyKeys); heir.coldRestores() != 1 {
		t.Errorf("%d cold restores, want only the standby's", heir.coldRestores())
	}
}

func TestGroupRollsBetweenAssignorsAndVersions(t *testing.T) {
	t.Parallel()
	r := rigOn(t, testenv.RealKafka(t), 2)
	classic := func(a stream.Assignor) stream.Membership { return stream.Membership{Protocol: "classic", Assignor: a} }
	running := r.start(r.through())
	for _, step := range []struct {
		topology      *stream.Topology
		offer         option
		beside, alone stream.Membership
	}{
		{r.through(tally), offering(), classic(stream.CooperativeSticky), classic(stream.WarmSticky)},
		{r.through(), offering(), classic(stream.CooperativeSticky), classic(stream.CooperativeSticky)},
		{r.through(tally), offering(), classic(stream.CooperativeSticky), classic(stream.WarmSticky)},
		{r.through(tally), offering(stream.BrokerUniform), stream.Membership{Protocol: "consumer", Assignor: stream.BrokerUniform}, stream.Membership{Protocol: "consumer", Assignor: stream.BrokerUniform}},
	} {
		running.settled(2)
		if step.alone.Protocol == "consumer" {
			testenv.NeedKafka4(t, "KIP-848")
			r.fill()
		}
		next := r.start(step.topology, step.offer)
		next.settled(1)
		next.uses(step.beside)
		running.stop()
		next.settled(2)
		next.uses(step.alone)
		running = next
	}
	r.feedMany()
	r.exact()
}

// Its old share would otherwise stand, since a static restart causes no rebalance.
func TestStaticRestartBringsInStandbys(t *testing.T) {
	t.Parallel()
	r := rigOn(t, testenv.RealKafka(t), 2)
	topology := r.through(tally)
	leader := r.start(topology, static("leader"), noTimeouts)
	leader.settled(2)
	follower := r.start(topology, static("follower"), noTimeouts)
	follower.settled(1)
	follower.stop()
	r.start(topology, static("follower"), noTimeouts, standbys(1)).backs(1)
	leader.backs(1)
}

func TestStandbysThatCannotBePlacedAreRefused(t *testing.T) {
	topology := (&rig{in: "in", out: "out"}).through(tally)
	for want, change := range map[string]option{
		"can't be placed under KIP-848": offering(stream.BrokerUniform),
		`assignor "warm-sticky"`:        offering(stream.CooperativeSticky),
		"assigns by hand":               func(c *stream.Config) { c.Partitions = []int32{0} },
		"Standbys is negative":          standbys(-1),
	} {
		c := stream.Config{Name: "app", Brokers: []string{"localhost:9092"}, Standbys: 1}
		change(&c)
		if _, err := stream.NewApp(topology, c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	local := (&rig{in: "in", out: "out"}).through(keeping("rows", store.Local()))
	if _, err := stream.NewApp(local, stream.Config{Name: "app", Brokers: []string{"localhost:9092"}, Standbys: 1}); !strings.Contains(fmt.Sprint(err), "stores are local") {
		t.Errorf("standbys of local stores gave %v", err)
	}
}

package e2e

import (
	"context"
	"net"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/penstock-go/penstock/internal/hook"
	"github.com/penstock-go/penstock/internal/testenv"
)

func TestStartFailsWithAdvice(t *testing.T) {
	t.Parallel()
	oldBroker := func(versions *kversion.Versions) func(*rig) []string {
		return func(r *rig) []string {
			r.brokers = embedded(r.T, kfake.MaxVersions(versions), kfake.SeedTopics(1, r.in, r.out)).ListenAddrs()
			return []string{"upgrade them to Kafka 2.5"}
		}
	}
	for name, spoil := range map[string]func(*rig) (phrases []string){
		"missing input":  func(r *rig) []string { r.in += "-typo"; return []string{r.in, "create it"} },
		"missing output": func(r *rig) []string { r.out += "-typo"; return []string{r.out, "create it"} },
		"unreachable broker": func(r *rig) []string {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			r.check(err)
			r.check(listener.Close())
			r.brokers = []string{listener.Addr().String()}
			return []string{r.brokers[0], "refused", "check the addresses"}
		},
		"Kafka 2.4":  oldBroker(kversion.V2_4_0()),
		"Kafka 0.10": oldBroker(kversion.V0_10_2()),
		"changelog that expires": func(r *rig) []string {
			testenv.CreateTopic(r, r.brokers, r.changelog(), 2)
			return []string{r.changelog(), "cleanup.policy=delete", "set it to compact"}
		},
		"repartition that expires": func(r *rig) []string {
			testenv.CreateTopic(r, r.brokers, r.repartition(), 2)
			return []string{r.repartition(), "retention.ms", "set it to -1"}
		},
		"repartition of another width": func(r *rig) []string {
			testenv.CreateTopic(r, r.brokers, r.repartition(), 3)
			return []string{r.repartition(), "has 3 partitions"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			phrases := spoil(r)
			r.start(r.through(shuffle, tally)).fails(phrases...)
		})
	}
}

func TestOldestSupportedBroker(t *testing.T) {
	t.Parallel()
	r := rigOn(t, embedded(t, kfake.MaxVersions(kversion.V2_5_0())).ListenAddrs(), 2)
	r.round(r.through(shuffle, tally), 40)
	r.dir = t.TempDir()
	r.round(r.through(shuffle, tally), 40)
}

func TestInternalTopics(t *testing.T) {
	r := newRig(t, 3)
	r.round(r.through(shuffle, tally), 100)
	for topic, want := range map[string]struct {
		partitions int
		settings   string
	}{
		r.control():             {3, "cleanup.policy=compact"},
		r.changelog():           {2, "cleanup.policy=compact message.timestamp.type=CreateTime"},
		r.repartition():         {2, "cleanup.policy=delete retention.ms=-1 retention.bytes=-1"},
		r.app + "-dead-letters": {1, "cleanup.policy=delete retention.ms=2592000000"},
	} {
		ends, err := r.admin.ListEndOffsets(t.Context(), topic)
		if r.check(err); len(ends[topic]) != want.partitions {
			t.Errorf("%s has %d partitions, want %d", topic, len(ends[topic]), want.partitions)
		}
		described, err := r.admin.DescribeTopicConfigs(t.Context(), topic)
		r.check(err)
		has := map[string]bool{}
		for _, c := range described[0].Configs {
			has[c.Key+"="+c.MaybeValue()] = true
		}
		for setting := range strings.FieldsSeq(want.settings) {
			if !has[setting] {
				t.Errorf("%s lacks %s", topic, setting)
			}
		}
	}
	// A stop gives up on a broker that stalls, and leaves the purge to the next run.
	for tries := 1; len(testenv.ReadCommitted(t, r.brokers, r.repartition())) > 0; tries++ {
		if tries == 3 {
			t.Fatal("committed records are left in the repartition topic after each stop")
		}
		r.round(r.through(shuffle, tally), 20)
	}
	r.round(r.through(shuffle, tally), 100)
}

func TestRepartitionIsPurgedWhileRunning(t *testing.T) {
	r := newRig(t, 1)
	r.feed(100)
	r.start(r.through(shuffle))
	r.exact()
	testenv.Eventually(t, patience, "the purge", func() bool { return r.edge(r.admin.ListStartOffsets, r.repartition()) > 0 })
	r.feed(100)
	r.exact()
}

// An instance may wake up after a reset, with offsets that it has yet to purge to.
func TestLatePurgeSparesANewTopicOfTheSameName(t *testing.T) {
	r := newRig(t, 1)
	closing := r.newSnag()
	closing.set.Store(true)
	r.feed(20)
	i := r.startUnder(hook.With(context.Background(), func(p hook.Point) {
		if p == hook.Closing {
			closing.meet()
		}
	}), r.through(shuffle))
	r.exact()
	i.cancel()
	r.receive(closing.hit, "the tasks to stop")

	r.deleteTopics(r.repartition())
	testenv.CreateTopic(t, r.brokers, r.repartition(), 2)
	var unread []*kgo.Record
	for n := range int32(200) {
		unread = append(unread, &kgo.Record{Topic: r.repartition(), Partition: n % 2})
	}
	testenv.Produce(t, r.brokers, unread...)
	closing.release()
	i.stop()
	if left := len(testenv.ReadCommitted(t, r.brokers, r.repartition())); left != len(unread) {
		t.Errorf("%d of %d records are left", left, len(unread))
	}
}

func (r *rig) deleteTopics(names ...string) { testenv.DeleteTopics(r, r.brokers, names...) }

func (r *rig) recreateInput() {
	r.deleteTopics(r.in)
	testenv.CreateTopic(r, r.brokers, r.in, 1)
	r.admin = kadm.NewClient(testenv.Client(r, r.brokers)) // the old one knows the old id
	r.feed(60)                                             // the old offset is in range
}

func (r *rig) grow(topic string, partitions int) { testenv.GrowTopic(r, r.brokers, topic, partitions) }

// Each change must stop the app, whether it meets it running or at its start,
// before it has written anything more.
func TestNothingResetsSilently(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*rig) (phrases []string){
		"input made anew":   func(r *rig) []string { r.recreateInput(); return []string{r.in} },
		"input grown":       func(r *rig) []string { r.grow(r.in, 2); r.feed(40); return []string{r.in, "Repartition"} },
		"changelog deleted": func(r *rig) []string { r.deleteTopics(r.changelog()); return []string{r.changelog(), "deleted"} },
		"control deleted":   func(r *rig) []string { r.deleteTopics(r.control()); return []string{r.control(), "deleted"} },
		"all internal topics deleted": func(r *rig) []string {
			r.deleteTopics(r.changelog(), r.control())
			return []string{"internal topics have been deleted", "reset"}
		},
	} {
		for _, when := range []string{"running", "stopped"} {
			t.Run(name+"/"+when, func(t *testing.T) {
				r := newRig(t, 1)
				r.feed(40)
				i := r.start(r.through(tally))
				if r.exact(); when == "stopped" {
					i.stop()
				}
				phrases := change(r)
				if when == "running" {
					i.fails(phrases...)
				}
				r.start(r.through(tally)).fails(phrases...)
				if n := len(r.await(r.out, 40)); n != 40 {
					t.Errorf("the output has %d records, want the 40 from before", n)
				}
			})
		}
	}
}

func TestOutputGrowsAndIsDeleted(t *testing.T) {
	r := newRig(t, 1)
	i := r.start(r.through(tally))
	i.settled(1)
	r.grow(r.out, 3)
	testenv.Eventually(t, patience, "a record in a new partition", func() bool {
		r.feed(20)
		r.exact()
		out := r.await(r.out, 1)
		return out[len(out)-1].Partition > 0
	})
	r.deleteTopics(r.out)
	r.feed(20)
	i.fails(r.out, "create it")
}

func TestStatelessStageFollowsGrowth(t *testing.T) {
	r := newRig(t, 1)
	r.feed(40)
	i := r.start(r.through(shuffle, tally))
	r.exact()
	r.grow(r.in, 3)
	r.feed(40) // before the app can have noticed
	r.exact()
	i.settled(3 + 2)
}

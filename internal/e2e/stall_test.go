package e2e

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/group"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/internal/topics"
	"github.com/penstock-go/penstock/stream"
)

// The table's batches fill the fetch budget while its tasks wait for a stream
// that another stage has yet to fetch.
func TestWaitingTasksDoNotStarveTheirUpstream(t *testing.T) {
	const keys, partitions = 400, 4
	r := newRig(t, partitions)
	table := r.secondInput(partitions)
	noise := rand.NewChaCha8([32]byte{})
	var records []*kgo.Record
	for i := range keys {
		key, value := []byte(strconv.Itoa(i)), make([]byte, 10_000)
		_, _ = noise.Read(value) // it can't fail
		records = append(records, &kgo.Record{Topic: table, Key: key, Value: value},
			&kgo.Record{Topic: r.in, Key: key, Value: value, Timestamp: time.Now().Add(-time.Hour)})
	}
	testenv.Produce(t, r.brokers, records...)

	topology := stream.NewTopology()
	rekeyed := topology.From(text(r.in)).MapKey("same", func(key string) string { return key })
	rekeyed.Lookup(topology.From(text(table)).Table("rows"), "lookup", func(string, *string) (string, error) { return "", nil }).To(text(r.out))
	r.start(topology, func(c *stream.Config) { c.Memory = 4 << 20 })
	r.await(r.out, keys)
}

// An edit that moves tasks needs an empty group, and an evicted instance is not in it.
func TestEvictedInstanceDoesNotRejoinUnderAnOldPlan(t *testing.T) {
	r := newRig(t, 1)
	other := r.secondInput(1)
	apart, merged := r.through(), stream.NewTopology()
	apart.From(text(other)).To(text(r.out))
	merged.From(text(r.in)).Merge(merged.From(text(other))).To(text(r.out))

	var wires network
	old := r.start(apart, wires.use, shortTimeouts)
	old.settled(2)
	wires.beats.Lock()
	hear := sync.OnceFunc(wires.beats.Unlock)
	defer hear()
	cluster, err := topics.Connect(t.Context(), kgo.SeedBrokers(r.brokers...))
	r.check(err)
	defer cluster.Close()
	testenv.Eventually(t, patience, "the eviction", func() bool {
		members, err := group.Members(t.Context(), cluster, r.app)
		return err == nil && len(members) == 0
	})
	current := r.start(merged)
	current.settled(1)
	current.stop()
	hear()
	old.fails("another topology has replaced this one")
}

func TestOutputThatTheBrokerWouldRefuseNamesItsRecord(t *testing.T) {
	t.Parallel()
	testenv.NeedKafka4(t, "the default that refuses timestamps over an hour ahead")
	r := rigOn(t, testenv.RealKafka(t), 1)
	topology := stream.NewTopology()
	tomorrow := text(r.in).WithTime(func(_, _ string) time.Time { return time.Now().Add(24 * time.Hour) })
	tally(topology.From(tomorrow)).To(text(r.out))
	r.feed(1)
	r.start(topology, func(c *stream.Config) { c.MaxFuture = 48 * time.Hour }).fails("offset 0", "message.timestamp.after.max.ms")
}

package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

// table returns the rows that a topic's committed records leave.
func (r *rig) table(topic string) map[string]string {
	rows := map[string]string{}
	for _, record := range testenv.ReadCommitted(r, r.brokers, topic) {
		if rows[string(record.Key)] = string(record.Value); record.Value == nil {
			delete(rows, string(record.Key))
		}
	}
	return rows
}

func (r *rig) awaitTable(topic string, want map[string]string) {
	r.Helper()
	testenv.Eventually(r, patience, fmt.Sprintf("%s to have the model's %d rows", topic, len(want)), func() bool { return maps.Equal(r.table(topic), want) })
}

func withRow(v string, row *string) (string, error) {
	if row == nil {
		return v + " alone", nil
	}
	return v + " " + *row, nil
}

// Fees change twice an hour, and their history is kept for ten minutes. The fast
// partitions of the payments have the table read a week ahead of the slow one.
func TestWeekThroughARepartitionFindsTheRowsOfItsTime(t *testing.T) {
	const partitions, every, week = 3, 5 * time.Minute, 7 * 24 * time.Hour
	r := newRig(t, partitions)
	fees := r.secondInput(partitions)
	_, err := r.admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "retention.ms", Value: new("-1")}}, r.in, fees)
	r.check(err)

	// The live run is the model: each payment meets the fees as they are at that moment.
	random, start := rand.New(rand.NewPCG(5, 6)), time.Now().Add(-week-2*time.Hour)
	in, changes, live, want := testenv.Load(t, r.brokers, r.in), testenv.Load(t, r.brokers, fees), map[string]string{}, []string(nil)
	for passed := time.Duration(0); passed < week; passed += every {
		at, user := start.Add(passed).UnixMilli(), "user-"+strconv.Itoa(random.IntN(6))
		var fee []byte
		if delete(live, user); random.IntN(8) > 0 {
			fee = fmt.Append(nil, "fee-", passed)
			live[user] = string(fee)
		}
		changes.Add(at, []byte(user), fee)
		for partition := range int32(partitions) {
			user := "user-" + strconv.Itoa(random.IntN(6))
			payment := fmt.Sprint(user, "/", partition, "/", passed)
			in.AddTo(partition, at+random.Int64N(every.Milliseconds()), nil, []byte(payment))
			if fee, ok := live[user]; ok {
				want = append(want, payment+" "+fee)
			} else {
				want = append(want, payment+" alone")
			}
		}
		if passed%(12*time.Hour) == 0 {
			in.Flush()
		}
	}
	in.Flush()
	changes.Flush()

	topology := stream.NewTopology()
	payments := topology.From(text(r.in)).GroupBy("by-user", func(_, payment string) string { return payment[:len("user-0")] })
	payments.Lookup(topology.From(text(fees)).Table("fees", store.History(10*time.Minute)), "charged", withRow).To(text(r.out))
	slow := r.connect(&link{delay: 100 * time.Millisecond, bytesPerSecond: 200 << 10, isSlow: func(topic string, p int32) bool { return topic == r.in && p == 1 }})
	slow.shut.Lock()
	open := sync.OnceFunc(slow.shut.Unlock)
	defer open()
	i := r.start(topology, slow.use, leastMemory)
	r.await(r.out, len(want)/partitions*(partitions-1))
	i.stop() // so that the slow partition's rows are read from disk
	i.run(t.Context())
	open()

	var got []string
	for _, record := range r.await(r.out, len(want)) {
		got = append(got, string(record.Value))
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("the %d results are not the live run's %d", len(got), len(want))
	}
	r.noneLate()
	testenv.Eventually(t, patience, "the week's versions to expire", func() bool { return len(r.table(r.app+"-fees-history-changelog")) < 20 })
}

// Each round is fed to a new run, the second of which has lost its directory and
// then shares the work.
func TestTableJoinsThroughRestarts(t *testing.T) {
	const partitions, keys = 3, 40
	r := newRig(t, partitions)
	rights, byKey, groups := r.secondInput(partitions), testenv.Name(t, "by-key"), testenv.Name(t, "groups")
	testenv.CreateTopic(t, r.brokers, byKey, 2)
	testenv.CreateTopic(t, r.brokers, groups, 1)
	refers := func(_, v string) (string, bool) { return v[:1], v[0] != '9' }
	topology := stream.NewTopology()
	left, right := topology.From(text(r.in)).Table("left"), topology.From(text(rights)).Table("right")
	foreign := left.JoinForeign(right, "foreign", refers, withRow)
	foreign.To(text(r.out))
	foreign.Join(right, "both", func(l, r *string) (string, error) {
		if l == nil {
			return "", stream.Skip
		}
		return withRow(*l, r)
	}).To(text(byKey))
	foreign.Regroup("sizes", func(_, _ string) string { return "all" },
		func(bars, _ string) (string, error) { return bars + "|", nil },
		func(bars, _ string) (string, error) { return bars[1:], nil }).To(text(groups))

	random, tables := rand.New(rand.NewPCG(7, 8)), map[string]map[string]string{r.in: {}, rights: {}}
	feed := func(topics ...string) {
		var records []*kgo.Record
		for range 200 {
			topic, key := topics[random.IntN(len(topics))], strconv.Itoa(random.IntN(keys))
			record := &kgo.Record{Topic: topic, Key: []byte(key)}
			if delete(tables[topic], key); random.IntN(5) > 0 {
				record.Value = fmt.Appendf(nil, "%06d", random.IntN(1_000_000))
				tables[topic][key] = string(record.Value)
			}
			records = append(records, record)
		}
		testenv.Produce(t, r.brokers, records...)
	}
	joined := func(v, key string, ok bool) string {
		if row, found := tables[rights][key]; ok && found {
			return v + " " + row
		}
		return v + " alone"
	}
	exact := func() {
		wantForeign, wantBoth := map[string]string{}, map[string]string{}
		for k, v := range tables[r.in] {
			to, ok := refers(k, v)
			wantForeign[k] = joined(v, to, ok)
			wantBoth[k] = joined(wantForeign[k], k, true)
		}
		r.awaitTable(r.out, wantForeign)
		r.awaitTable(byKey, wantBoth)
		r.awaitTable(groups, map[string]string{"all": strings.Repeat("|", len(wantForeign))})
	}
	elsewhere := func(c *stream.Config) { c.StateDir = t.TempDir() }

	feed(r.in, rights)
	i := r.start(topology)
	exact()
	feed(r.in, rights)
	i.stop() // with subscriptions and answers on their way
	feed(r.in, rights)
	r.start(topology, elsewhere)
	exact()
	r.start(topology)
	feed(r.in, rights)
	exact()
	r.noneLate()
}

func TestAnswersPassAPausedLeftInput(t *testing.T) {
	r := newRig(t, 1)
	rights := r.secondInput(1)
	topology := stream.NewTopology()
	topology.From(text(r.in)).Table("left").JoinForeign(topology.From(text(rights)).Table("right"), "joined",
		func(_, v string) (string, bool) { return v, true }, withRow).To(text(r.out))
	put := func(topic, key, value string) {
		testenv.Produce(t, r.brokers, &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value)})
	}
	put(r.in, "a", "x")
	i := r.start(topology)
	r.awaitTable(r.out, map[string]string{"a": "x alone"})
	r.check(i.Pause(stream.Input{Topic: r.in}))
	put(r.in, "b", "x")
	put(rights, "x", "row")
	r.awaitTable(r.out, map[string]string{"a": "x row"})
	r.check(i.Resume())
	r.awaitTable(r.out, map[string]string{"a": "x row", "b": "x row"})
}

func TestRoutesToTopicsThatExist(t *testing.T) {
	r := newRig(t, 1)
	other := testenv.Name(t, "routed")
	testenv.CreateTopic(t, r.brokers, other, 3)
	topology := stream.NewTopology()
	topology.From(text(r.in)).To(text(r.out).WithRoute(func(record processor.Record[string, string]) string { return record.Value }))
	var records []*kgo.Record
	for i, to := range []string{"", other, other + "-missing", other + "-missing", r.control(), "not a name", other} {
		records = append(records, &kgo.Record{Topic: r.in, Key: fmt.Append(nil, i), Value: []byte(to)})
	}
	testenv.Produce(t, r.brokers, records...)
	r.start(topology, func(c *stream.Config) { c.DeadLetters.Accept = stream.AcceptAll })

	r.awaitTable(r.out, map[string]string{"0": ""})
	r.awaitTable(other, map[string]string{"1": other, "6": other})
	for _, record := range r.await(other, 2) {
		if want := wire.Partition(record.Key, 3); record.Partition != want {
			t.Errorf("key %s is on partition %d, want %d", record.Key, record.Partition, want)
		}
	}
	causes := []string{"does not exist", "does not exist", "one of the app's own", "no topic can have"}
	for i, letter := range r.await(r.app+"-dead-letters", len(causes)) {
		if !slices.ContainsFunc(letter.Headers, func(h kgo.RecordHeader) bool { return strings.Contains(string(h.Value), causes[i]) }) {
			t.Errorf("dead letter %d has the headers %q, want the cause %q", i, letter.Headers, causes[i])
		}
		if text := fmt.Sprintf("%s", letter.Headers); i != 2 && strings.Contains(text, string(letter.Value)) {
			t.Errorf("the cause of dead letter %d quotes the record: %s", i, text)
		}
	}
}

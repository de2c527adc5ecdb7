package e2e

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

const joinExample = "github.com/penstock-go/penstock/examples/join"

// A market is orders and payments, and what a left join within ten minutes
// makes of them. Each one's amount is its index, and so is an order's key.
type market struct {
	ordered, paid []int64 // times
	pays          []int   // the order that each payment names, which may not exist
	// Each result that is still due: a null for an order, or a match for a payment.
	unpaid, matches []bool
	results         int
}

// newMarket spreads its records over as many milliseconds as there are of the
// denser kind, each up to half the grace out of order. So some 700,000 of those
// are buffered at a time. One payment in six misses its order's window.
func newMarket(orders, payments int) *market {
	const window, reach, disorder = 600_000, 720_000, 30_000
	random := rand.New(rand.NewPCG(1, 2))
	span := max(orders, payments)
	start := time.Now().Add(-24 * time.Hour).UnixMilli()
	m := &market{results: orders, matches: make([]bool, payments)}
	for i := range orders {
		m.ordered, m.unpaid = append(m.ordered, start+int64(i*span/orders+random.IntN(disorder))), append(m.unpaid, true)
	}
	for j := range payments {
		at := j * span / payments
		i := (at + random.IntN(2*reach) - reach) * orders / span
		m.paid, m.pays = append(m.paid, start+int64(at+random.IntN(disorder))), append(m.pays, i)
		if i < 0 || i >= orders || max(m.paid[j]-m.ordered[i], m.ordered[i]-m.paid[j]) > window {
			continue
		}
		if !m.unpaid[i] {
			m.results++
		}
		m.unpaid[i], m.matches[j] = false, true
	}
	return m
}

func (m *market) write(orders, payments *testenv.Loader) {
	var key, value []byte
	add := func(to *testenv.Loader, at int64, order, amount int) {
		key = strconv.AppendInt(key[:0], int64(order), 10)
		value = append(strconv.AppendInt(append(value[:0], `{"amount":`...), int64(amount), 10), '}')
		to.Add(at, key, value)
	}
	for i, at := range m.ordered {
		add(orders, at, i, i)
	}
	for j, at := range m.paid {
		add(payments, at, m.pays[j], j)
	}
	// Payments for no order close every partition's windows.
	for i := range 100 {
		add(payments, time.Now().UnixMilli(), 2*len(m.ordered)+100*million+i, 0)
	}
	orders.Flush()
	payments.Flush()
}

// tick crosses a result off, and reports whether it was due.
func (m *market) tick(r *kgo.Record) (due bool) {
	key := string(r.Key)
	i, err := strconv.Atoi(key)
	paid, ok := strings.CutPrefix(string(r.Value), `{"amount":`+key+`,"paid":`)
	if err != nil || !ok || i < 0 || i >= len(m.ordered) {
		return false
	}
	if paid == "null}" {
		due, m.unpaid[i] = m.unpaid[i], false
		return due && r.Timestamp.UnixMilli() == m.ordered[i]
	}
	j, err := strconv.Atoi(strings.TrimSuffix(paid, "}"))
	if err != nil || j >= len(m.paid) {
		return false
	}
	due, m.matches[j] = m.matches[j], false
	return due && m.pays[j] == i && r.Timestamp.UnixMilli() == max(m.ordered[i], m.paid[j])
}

func TestBacklogJoinsAsTheModelDoes(t *testing.T) {
	if testenv.RealKafka(t); runtime.GOOS != "linux" {
		t.Skip("reads a process's peak memory from /proc")
	}
	n := million / 4
	if testenv.FullSize() {
		n = 10 * million
	}
	t.Run("dense orders", func(t *testing.T) { joinBacklog(t, n-n/101, n/101, false) })
	t.Run("slow payments", func(t *testing.T) { joinBacklog(t, n/2, n/2, true) })
}

func joinBacklog(t *testing.T, orders, payments int, slow bool) {
	const partitions = 4
	r := rigOn(t, testenv.RealKafka(t), partitions)
	other, m := r.secondInput(partitions), newMarket(orders, payments)
	m.write(testenv.Load(t, r.brokers, r.in), testenv.Load(t, r.brokers, other))
	brokers := r.brokers
	if slow {
		brokers = r.connect(&link{delay: 50 * time.Millisecond, bytesPerSecond: 2 << 20, isSlow: func(topic string, _ int32) bool { return topic == other }}).brokers
	}
	var flags []string
	if testenv.FullSize() { // only then is there more than fits the budget, and the race detector would multiply it
		flags = []string{"-race=false"}
	}
	program := testenv.Build(t, joinExample, flags...)
	began := time.Now()
	p := testenv.Start(t, program, "-brokers", strings.Join(brokers, ","), "-app", r.app, "-state-dir", r.dir, "-orders", r.in, "-payments", other, "-out", r.out)

	results, seen := testenv.Follow(t, r.brokers, r.out), 0
	tick := func(record *kgo.Record) {
		if seen++; !m.tick(record) {
			t.Fatalf("result %d is %s %s at %d, which the model does not have, or not twice", seen, record.Key, record.Value, record.Timestamp.UnixMilli())
		}
	}
	for seen < m.results {
		if err := results.Poll(t.Context(), tick); err != nil {
			t.Fatalf("after %d results of %d: %v", seen, m.results, err)
		}
	}
	peak := p.Usage().PeakMiB
	t.Logf("%d orders and %d payments gave %d results in %.1f s, with at most %d MiB resident", orders, payments, seen, time.Since(began).Seconds(), peak)
	if testenv.FullSize() && peak >= 400 {
		t.Errorf("the process had %d MiB resident, want under 400", peak)
	}
	r.check(p.Stop())
	results.Finish(tick)
	r.noneLate()
	r.deleteTopics(append(r.changelogs(), r.in, other, r.out)...)
}

func TestWeekThroughARepartitionIsNeverLate(t *testing.T) {
	const partitions, every, week = 3, 20 * time.Second, 7 * 24 * time.Hour
	r := newRig(t, partitions)
	_, err := r.admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "retention.ms", Value: new("-1")}}, r.in)
	r.check(err)
	random, start := rand.New(rand.NewPCG(3, 4)), time.Now().Add(-week-2*time.Hour)
	in, want := testenv.Load(t, r.brokers, r.in), map[string]int64{}
	for passed := time.Duration(0); passed < week; passed += every {
		for partition := range int32(partitions) {
			at, user := start.Add(passed+time.Duration(random.Int64N(int64(time.Minute)))), "user-"+strconv.Itoa(random.IntN(10))
			in.AddTo(partition, at.UnixMilli(), nil, []byte(user))
			want[fmt.Sprint(user, at.Truncate(time.Hour).Unix())]++
		}
		if passed%(12*time.Hour) == 0 {
			in.Flush()
		}
	}
	for partition := range int32(partitions) {
		in.AddTo(partition, time.Now().UnixMilli(), nil, []byte("last"))
	}
	in.Flush()

	hours := stream.Tumbling(time.Hour).Grace(time.Minute).Final()
	for name, regroup := range map[string]func(pairs) pairs{
		"combined":   func(s pairs) pairs { return s },
		"one by one": func(s pairs) pairs { return s.Repartition("shuffle", 2) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			each := rigOn(t, r.brokers, 1)
			slow := each.connect(&link{delay: 100 * time.Millisecond, bytesPerSecond: 200 << 10, isSlow: func(topic string, p int32) bool { return topic == r.in && p == 1 }})
			topology := stream.NewTopology()
			users := regroup(topology.From(text(r.in)).GroupBy("by-user", func(_, user string) string { return user }))
			counts := users.Window(hours).Count("hourly").Stream()
			counts.MapKey("name", func(w stream.Windowed[string]) string { return fmt.Sprint(w.Key, w.Start.Unix()) }).To(stream.NewTopic(each.out, serde.String, serde.Int64))

			slow.shut.Lock()
			open := sync.OnceFunc(slow.shut.Unlock)
			defer open()
			i := each.start(topology, slow.use, leastMemory)
			testenv.Eventually(t, patience, "the fast partitions to be a week ahead", func() bool {
				ahead := slices.DeleteFunc(i.Status(), func(s stream.TaskStatus) bool { return s.Task.Topics[0] != r.in || time.Since(s.EventTime) > time.Hour })
				return len(ahead) == partitions-1
			})
			open()
			each.await(each.out, len(want))
			i.stop()
			records, got := each.await(each.out, 0), map[string]int64{}
			for _, record := range records {
				got[string(record.Key)] = int64(binary.BigEndian.Uint64(record.Value))
			}
			if each.noneLate(); len(records) != len(want) || !maps.Equal(got, want) {
				t.Errorf("the %d results are not the model's %d windows", len(records), len(want))
			}
		})
	}
}

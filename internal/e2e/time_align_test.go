package e2e

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/stream"
)

// yesterday is where these tests' event time starts.
var yesterday = time.Now().Add(-24 * time.Hour).Truncate(time.Hour)

func second(n int) time.Time { return yesterday.Add(time.Duration(n) * time.Second) }

func stamped(topic string, at int, key, value string) *kgo.Record {
	return &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value), Timestamp: second(at)}
}

func (r *rig) send(records ...*kgo.Record) { testenv.Produce(r, r.brokers, records...) }

func (r *rig) secondInput(partitions int) string {
	testenv.CreateTopic(r, r.brokers, "other-"+r.app, partitions)
	return "other-" + r.app
}

func unchanged(s pairs) pairs { return s }

// leftJoin joins the input with another within ten seconds, giving "left+right" or "left+".
func (r *rig) leftJoin(other string, left, right func(pairs) pairs) *stream.Topology {
	t := stream.NewTopology()
	left(t.From(text(r.in))).LeftJoin(right(t.From(text(other))), "join", stream.Within(10*time.Second),
		func(l string, r *string) (string, error) {
			if r == nil {
				return l + "+", nil
			}
			return l + "+" + *r, nil
		}).To(text(r.out))
	return t
}

func (r *rig) ownTopics(suffix string) []string {
	topics, err := r.admin.ListTopics(r.Context())
	r.check(err)
	return slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.HasPrefix(name, r.app) || !strings.HasSuffix(name, suffix) })
}

func (r *rig) changelogs() []string { return r.ownTopics("-changelog") }

func (r *rig) noneLate() {
	r.Helper()
	for _, topic := range r.ownTopics("-dead-letters") {
		if dead := r.await(topic, 0); len(dead) > 0 {
			r.Fatalf("there are %d dead letters, the first with headers %s", len(dead), dead[0].Headers)
		}
	}
}

func TestInputAheadIsPausedForOneThatLags(t *testing.T) {
	const n = 30_000
	r := newRig(t, 1)
	other := r.secondInput(1)
	left, right := testenv.Load(t, r.brokers, r.in), testenv.Load(t, r.brokers, other)
	var want []string
	for i := range n {
		key := []byte(strconv.Itoa(i))
		if left.AddTo(0, second(i).UnixMilli(), key, key); i%1000 == 999 {
			left.Flush()
			right.AddTo(0, second(i+5).UnixMilli(), key, key)
			want = append(want, fmt.Sprintf("%d+%d", i, i))
		}
	}
	right.Flush()
	topology := stream.NewTopology()
	topology.From(text(r.in)).Join(topology.From(text(other)), "join", stream.Within(10*time.Second),
		func(l, r string) (string, error) { return l + "+" + r, nil }).To(text(r.out))

	slow := r.connect(&link{bytesPerSecond: 1 << 30, isSlow: func(topic string, _ int32) bool { return topic == other }})
	slow.shut.Lock()
	open := sync.OnceFunc(slow.shut.Unlock)
	defer open()
	i := r.start(topology, slow.use, leastMemory)
	status := i.until(1, "to pause one input and wait on the other", func(s stream.TaskStatus) bool {
		return s.WaitingOn == other && slices.ContainsFunc(s.Inputs, func(in stream.InputStatus) bool { return in.Full })
	})[0]
	for _, in := range status.Inputs {
		if in.Full != (in.Topic == r.in) || in.Committed != 0 || in.Lag() == 0 {
			t.Errorf("while the task waits, an input is %+v", in)
		}
	}
	open()
	r.wantValues(want...)
	i.until(1, "to catch up", func(s stream.TaskStatus) bool {
		return s.Lag == 0 && s.WaitingOn == "" && !s.Inputs[0].Paused && !s.Inputs[1].Paused
	})
	r.noneLate()
}

func TestOpenTransactionIsWaitedFor(t *testing.T) {
	for name, c := range map[string]struct {
		right func(pairs) pairs
		end   kgo.TransactionEndTry
		want  string
		cause string
	}{
		"commit":      {unchanged, kgo.TryCommit, "a+paid", "a transaction is open on it"},
		"abort":       {unchanged, kgo.TryAbort, "a+", ""},
		"repartition": {func(s pairs) pairs { return s.Repartition("shuffle", 0) }, kgo.TryCommit, "a+paid", "its writers are behind"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			other := r.secondInput(1)
			r.send(stamped(r.in, 0, "a", "a"), stamped(r.in, 100, "b", "b"), stamped(r.in, 200, "c", "c"))
			end := r.begin(stamped(other, 5, "a", "paid"))
			i := r.start(r.leftJoin(other, unchanged, c.right))
			testenv.Eventually(t, patience, "a wait, with its cause in the log", func() bool {
				waits := slices.ContainsFunc(i.Status(), func(s stream.TaskStatus) bool { return s.WaitingOn == other || s.WaitingOn == r.repartition() })
				return waits && strings.Contains(i.log.String(), c.cause)
			})
			r.wantValues()
			end(c.end)
			r.wantValues(c.want, "b+")
			r.noneLate()
		})
	}
}

func TestEmptyInputStallsNothing(t *testing.T) {
	for name, sides := range map[string][2]func(pairs) pairs{
		"directly":               {unchanged, unchanged},
		"through a repartition":  {unchanged, shuffle},
		"beside a repartition":   {shuffle, unchanged},
		"both are repartitioned": {shuffle, func(s pairs) pairs { return s.Repartition("other", 2) }},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 2)
			i := r.start(r.leftJoin(r.secondInput(2), sides[0], sides[1]))
			var want, pending []string
			for round := range 3 {
				var records []*kgo.Record
				want, pending = append(want, pending...), nil
				for key := range 10 {
					value := fmt.Sprint(round, "/", key)
					records, pending = append(records, stamped(r.in, 100*round, strconv.Itoa(key), value)), append(pending, value+"+")
				}
				r.send(records...)
				r.wantSet(want...)
			}
			i.stop()
			r.noneLate()
		})
	}
}

func TestEmptyPartitionHoldsNoWindowOpen(t *testing.T) {
	r := newRig(t, 3)
	r.send(stamped(r.in, 0, "a", "x"), stamped(r.in, 1, "a", "y"), stamped(r.in, 60, "a", "z"))
	r.start(r.through(shuffle, eachMinute))
	r.wantValues("xy")
	r.send(stamped(r.in, 120, "a", "next"))
	r.wantValues("xy", "z")
}

func TestJoinWhoseKeysWouldNotMeet(t *testing.T) {
	for name, c := range map[string]struct {
		partitions int
		place      func(key []byte, n int32) int32
	}{
		"CRC32":           {2, func(key []byte, n int32) int32 { return int32(crc32.ChecksumIEEE(key) % uint32(n)) }},
		"more partitions": {3, text("").Partition},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 2)
			other := r.secondInput(c.partitions)
			left, right := testenv.Load(t, r.brokers, r.in), testenv.Load(t, r.brokers, other)
			var want []string
			for i := range 20 {
				key := []byte(strconv.Itoa(i))
				left.AddTo(text("").Partition(key, 2), second(0).UnixMilli(), key, key)
				right.AddTo(c.place(key, int32(c.partitions)), second(1).UnixMilli(), key, key)
				want = append(want, fmt.Sprintf("%d+%d", i, i))
			}
			left.Flush()
			right.Flush()
			r.start(r.leftJoin(other, unchanged, unchanged)).fails(other, "Repartition")

			// The fix that it names works on the app that failed.
			r.start(r.leftJoin(other, unchanged, func(s pairs) pairs { return s.Repartition("shuffle", 0) }))
			r.wantSet(want...)
		})
	}
}

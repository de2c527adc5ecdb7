package e2e

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/testenv"
)

const (
	million   = 1_000_000
	wordcount = "github.com/penstock-go/penstock/examples/wordcount"
	worker    = "./testdata/worker"
)

func TestWordCountThroughKills(t *testing.T) {
	r := rigOn(t, testenv.RealKafka(t), 6)
	want, got := map[string]int64{}, map[string]int64{}
	seen := r.follow(func(record *kgo.Record) (int64, error) {
		word, count := string(record.Key), int64(binary.BigEndian.Uint64(record.Value))
		before := got[word]
		if got[word] = count; count <= before || word == aborted {
			return 0, fmt.Errorf("the count of %q went from %d to %d", word, before, count)
		}
		return count - before, nil
	})
	lines := r.torment(testenv.Build(t, wordcount), 2, seen, func(n int) string {
		common, rare := "c"+strconv.Itoa(n%97), "r"+strconv.Itoa(n%5003)
		want[common]++
		want[rare]++
		return common + ", " + rare
	})
	if !maps.Equal(got, want) {
		t.Errorf("the counts of %d lines add up, but are not exact", lines)
	}
}

func TestCopyThroughKills(t *testing.T) {
	const partitions = 6
	r := rigOn(t, testenv.RealKafka(t), partitions)
	var copied [partitions]int
	seen := r.follow(func(record *kgo.Record) (int64, error) {
		want := strconv.Itoa(copied[record.Partition]*partitions + int(record.Partition))
		if copied[record.Partition]++; string(record.Value) != want {
			return 0, fmt.Errorf("partition %d has %q at offset %d, want %q", record.Partition, record.Value, record.Offset, want)
		}
		return 1, nil
	})
	r.torment(testenv.Build(t, worker), 1, seen, strconv.Itoa)
}

func TestRestartReplaysOnlyTheTail(t *testing.T) {
	r := rigOn(t, testenv.RealKafka(t), 1)
	producer := testenv.Client(t, r.brokers)
	feed := func(step int) {
		first := kgo.AbortingFirstErrPromise(producer)
		for key := 0; key < million; key += step {
			producer.Produce(t.Context(), &kgo.Record{Topic: r.in, Key: []byte("key-" + strconv.Itoa(key)), Value: []byte{}}, first.Promise())
		}
		r.check(first.Err())
	}
	// A key's first count is 1, and only the second round of keys may reach 2.
	seen := r.follow(func(record *kgo.Record) (int64, error) { return int64(binary.BigEndian.Uint64(record.Value)), nil })
	program := testenv.Build(t, worker)
	start := func() *testenv.Process { // waiting for either timeout would outlast the test's patience
		return r.spawn(program, r.dir, "-count", "-X", "session.timeout.ms=600000", "-X", "transaction.timeout.ms=600000")
	}

	first := start()
	feed(1)
	seen.reach(million, first)
	first.Kill()
	feed(1000)
	second := start()
	seen.reach(million+2*1000, second)
	r.check(second.Stop())
	seen.finish(million + 2*1000)

	// The last commit's marker is always left to read, so there is a line.
	found := regexp.MustCompile(`msg="restored a store".* from=(\d+) to=(\d+)`).FindStringSubmatch(second.Output())
	if found == nil {
		t.Fatal("no restore was logged")
	}
	from, _ := strconv.Atoi(found[1])
	to, _ := strconv.Atoi(found[2])
	if t.Logf("replayed offsets %d to %d", from, to); to < million || to-from > million/2 {
		t.Errorf("replayed offsets %d to %d, want the tail of a million", from, to)
	}
}

func (r *rig) spawn(program, dir string, flags ...string) *testenv.Process {
	return testenv.Start(r, program, append(flags, "-brokers", strings.Join(r.brokers, ","), "-app", r.app, "-state-dir", dir, "-in", r.in, "-out", r.out)...)
}

// A reader follows the output, read_committed, and adds up what each record is worth.
type reader struct {
	*rig
	stop func()

	mu   sync.Mutex
	sum  int64
	next map[int32]int64
	err  error
}

func (r *rig) follow(worth func(*kgo.Record) (int64, error)) *reader {
	client := testenv.Client(r, r.brokers, kgo.ConsumeTopics(r.out), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), kgo.FetchMaxWait(100*time.Millisecond))
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	f := &reader{rig: r, next: map[int32]int64{}, stop: func() { cancel(); running.Wait() }}
	r.Cleanup(f.stop)
	running.Go(func() {
		for fetches := client.PollFetches(ctx); ctx.Err() == nil; fetches = client.PollFetches(ctx) {
			f.mu.Lock()
			for record := range fetches.RecordsAll() {
				if f.err == nil && !record.Attrs.IsControl() {
					var n int64
					n, f.err = worth(record)
					f.sum += n
				}
				f.next[record.Partition] = record.Offset + 1
			}
			f.mu.Unlock()
		}
	})
	return f
}

func (f *reader) total() int64 {
	f.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.check(f.err)
	return f.sum
}

// reach waits for the sum to reach n, and fails if one of the processes ends first.
func (f *reader) reach(n int64, processes ...*testenv.Process) {
	f.Helper()
	testenv.Eventually(f, 3*patience, fmt.Sprintf("the output to add up to %d", n), func() bool {
		for _, p := range processes {
			select {
			case <-p.Exited():
				f.Fatalf("process %d has ended", p.Pid())
			default:
			}
		}
		return f.total() >= n
	})
}

// finish reads to the very end of the output, which must add up to n.
func (f *reader) finish(n int64) {
	f.Helper()
	ends, err := f.admin.ListEndOffsets(f.Context(), f.out)
	f.check(err, ends.Error())
	testenv.Eventually(f, patience, "the end of the output", func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return !slices.ContainsFunc(slices.Collect(maps.Values(ends[f.out])), func(end kadm.ListedOffset) bool { return f.next[end.Partition] < end.Offset })
	})
	if f.stop(); f.total() != n {
		f.Fatalf("the output adds up to %d, want %d", f.total(), n)
	}
}

// aborted is the value of every input record whose transaction is aborted.
const aborted = "aborted"

// A feeder writes lines to six partitions in turn, in transactions, with aborted
// ones between them. It hurries until it has met its quota, and then trickles.
type feeder struct {
	quota, lines atomic.Int64
	last         atomic.Bool // stop at the quota
}

func (f *feeder) run(ctx context.Context, client *kgo.Client, topic string, line func(n int) string) error {
	for round := 1; !f.last.Load() || f.lines.Load() < f.quota.Load(); round++ {
		from, size, commit := int(f.lines.Load()), 60, round%5 != 0
		if commit && f.lines.Load() < f.quota.Load() {
			size = 6000
		}
		if err := client.BeginTransaction(); err != nil {
			return err
		}
		records := make([]*kgo.Record, size)
		for i := range records {
			value := aborted
			if commit {
				value = line(from + i)
			}
			records[i] = &kgo.Record{Topic: topic, Partition: int32(i % 6), Value: []byte(value)}
		}
		if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return err
		}
		if err := client.EndTransaction(ctx, kgo.TransactionEndTry(commit)); err != nil {
			return err
		}
		if commit {
			f.lines.Add(int64(size))
		}
	}
	return nil
}

// torment feeds three processes at least a million lines, and strikes them in
// turn, each time inside an open transaction. It returns the number of lines
// once the output is worth that many times perLine.
func (r *rig) torment(program string, perLine int64, seen *reader, line func(n int) string) int64 {
	var (
		dirs      = []string{r.TempDir(), r.TempDir(), r.TempDir()}
		processes = make([]*testenv.Process, len(dirs))
		feed      feeder
	)
	start := func(i int) {
		processes[i] = r.spawn(program, dirs[i], "-X", "session.timeout.ms=2000", "-X", "heartbeat.interval.ms=200",
			"-X", "transaction.timeout.ms=4000", "-X", "commit.interval.ms=50")
	}
	// Both a process's client id and its transactional ids begin with this.
	name := func(i int) string {
		var identity struct{ Instance string }
		content, _ := os.ReadFile(filepath.Join(dirs[i], r.app, "0", "identity.json"))
		if json.Unmarshal(content, &identity) != nil {
			return "not started"
		}
		return r.app + "-" + identity.Instance
	}
	working := func(i int) bool {
		groups, err := r.admin.DescribeGroups(r.Context(), r.app)
		return err == nil && slices.ContainsFunc(groups[r.app].Members, func(m kadm.DescribedGroupMember) bool { return m.ClientID == name(i) })
	}
	evicted := func(i int) { testenv.Eventually(r, patience, "an eviction", func() bool { return !working(i) }) }
	catchUp := func() { seen.reach(feed.lines.Load()*perLine, processes...) }
	// catch leaves a process frozen with a transaction open.
	catch := func(i int) {
		testenv.Eventually(r, patience, "a process to be caught in a transaction", func() bool {
			processes[i].Freeze()
			open, err := r.admin.ListTransactions(r.Context(), nil, []string{"Ongoing"})
			r.check(err)
			if working(i) && slices.ContainsFunc(open.TransactionalIDs(), func(id string) bool { return strings.HasPrefix(id, name(i)) }) {
				return true
			}
			processes[i].Thaw()
			return false
		})
	}
	kill := func(i int) { processes[i].Kill(); start(i) }
	wipe := func(i int) { processes[i].Kill(); r.check(os.RemoveAll(dirs[i])); start(i) }
	faults := []func(i int){
		kill,
		func(i int) { evicted(i); processes[i].Thaw() }, // wakes in its transaction, as a zombie
		wipe,
		func(i int) { evicted(i); catchUp(); processes[i].Thaw() }, // wakes after its successor has committed
		func(i int) { kill(i); kill((i + 1) % 3); kill((i + 2) % 3) },
	}

	for i := range processes {
		start(i)
	}
	client := testenv.Client(r, r.brokers, kgo.TransactionalID("feeder-"+r.app), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	fed := make(chan error, 1)
	go func() { fed <- feed.run(r.Context(), client, r.in, line) }()
	for n, fault := range faults {
		victim := n % len(processes)
		catch(victim) // so it is at work before the flood comes
		processes[victim].Thaw()
		before := seen.total()
		feed.quota.Store(int64(million * (n + 1) / len(faults)))
		seen.reach(before+6000*perLine, processes...)
		catch(victim)
		r.Logf("fault %d strikes with %d lines fed, and %d in the output", n, feed.lines.Load(), seen.total()/perLine)
		fault(victim)
		catchUp()
	}
	feed.last.Store(true)
	r.check(<-fed)
	catchUp()
	for _, p := range processes {
		r.check(p.Stop())
	}
	seen.finish(feed.lines.Load() * perLine)
	return feed.lines.Load()
}

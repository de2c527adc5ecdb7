package e2e

import (
	"errors"
	"hash/crc32"
	"hash/fnv"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

func acceptingAll(c *stream.Config) { c.DeadLetters.Accept = stream.AcceptAll }

func TestPartitionAddedUnderAnAppThatStartedAtLatest(t *testing.T) {
	r := newRig(t, 2)
	r.start(r.through(), startAt(stream.Latest)).settled(2)
	r.grow(r.in, 3)
	r.send(&kgo.Record{Topic: r.in, Partition: 2, Value: []byte("new")})
	r.wantValues("new")
}

// Were time to run on by a millisecond while its partner is held up, "a" would come out without it.
func TestInputThatIsHeldUpIsNotIdle(t *testing.T) {
	t.Parallel()
	for _, by := range []string{"an open transaction", "a pause"} {
		t.Run(by, func(t *testing.T) {
			const idleAfter = 100 * time.Millisecond
			r := newRig(t, 1)
			other := r.secondInput(1)
			topology := r.leftJoin(other, unchanged, unchanged)
			r.send(stamped(r.in, 0, "a", "a"), stamped(r.in, 10, "b", "b"))
			r.drain(topology, 1)
			end := r.begin(stamped(other, 10, "a", "paid"))
			i := r.start(topology, func(c *stream.Config) { c.CloseIdleAfter = idleAfter })
			if by == "a pause" {
				r.check(i.Pause(stream.InputOf(other)))
				end(kgo.TryCommit)
			}
			i.until(1, "to wait", func(s stream.TaskStatus) bool { return s.WaitingOn == other })
			time.Sleep(20 * idleAfter)
			if r.wantValues(); by == "a pause" {
				r.check(i.Resume())
			} else {
				end(kgo.TryCommit)
			}
			if first := r.await(r.out, 1)[0]; string(first.Value) != "a+paid" {
				t.Errorf("the first result is %s", first.Value)
			}
			r.noneLate()
		})
	}
}

func TestWaitingOnEndsWithTheWait(t *testing.T) {
	r := newRig(t, 1)
	other, working := r.secondInput(1), r.newSnag()
	end := r.begin(stamped(other, 5, "a", "paid"))
	r.send(stamped(r.in, 0, "a", "a"))
	working.set.Store(true)
	i := r.start(r.leftJoin(other, visit(func(string) error { working.meet(); return nil }), unchanged))
	i.until(1, "to wait", func(s stream.TaskStatus) bool { return s.WaitingOn == other })
	end(kgo.TryCommit)
	r.receive(working.hit, "the first record")
	if topic := i.Status()[0].WaitingOn; topic != "" {
		t.Errorf("a task that is at work is said to wait on %s", topic)
	}
	working.release()
}

// A real broker would refuse the record.
func TestRecordFromTheFarFutureMakesNothingLate(t *testing.T) {
	t.Parallel()
	r := rigOn(t, testenv.EmbeddedKafka(t), 1)
	records := []*kgo.Record{{Topic: r.in, Key: []byte("k"), Value: []byte("!"), Timestamp: time.Now().AddDate(75, 0, 0)}}
	for n := range 10 {
		records = append(records, stamped(r.in, n, "k", strconv.Itoa(n)))
	}
	r.send(records...)
	r.start(r.through(eachMinute)).fails("offset 0", "Config.MaxFuture")
	r.drain(r.through(eachMinute), 1, acceptingAll)
	r.send(stamped(r.in, 10, "k", "+"), stamped(r.in, 60, "k", "next"))
	r.drain(r.through(eachMinute), 1)
	if r.wantValues("0123456789+"); len(r.await(r.app+"-dead-letters", 1)) != 1 {
		t.Error("more than one record was set aside")
	}
}

func TestKeyPlacedByAnotherHashIsNoEmptyJoin(t *testing.T) {
	t.Parallel()
	const partitions = 2
	for name, hash := range map[string]func([]byte) uint32{
		"CRC32":  crc32.ChecksumIEEE,
		"FNV-1a": func(key []byte) uint32 { h := fnv.New32a(); h.Write(key); return h.Sum32() },
	} {
		for _, key := range []string{"", "order"} {
			ours, theirs := text("").Partition([]byte(key), partitions), int32(hash([]byte(key))%partitions)
			t.Run(name+"/"+strconv.Quote(key), func(t *testing.T) {
				r := newRig(t, partitions)
				other := r.secondInput(partitions)
				r.send(stamped(r.in, 0, key, "l"))
				right := testenv.Load(t, r.brokers, other)
				right.AddTo(theirs, second(1).UnixMilli(), []byte(key), []byte("r"))
				right.Flush()
				if i := r.start(r.leftJoin(other, unchanged, unchanged)); ours != theirs {
					i.fails(other, "Repartition")
					r.start(r.leftJoin(other, unchanged, func(s pairs) pairs { return s.Repartition("shuffle", 0) }))
				}
				r.wantValues("l+r")
			})
		}
	}
}

func TestGarbageAtTheEndOfAPartition(t *testing.T) {
	r := newRig(t, 1)
	topology := stream.NewTopology()
	topology.From(stream.NewTopic(r.in, serde.String, serde.JSON[string]())).To(text(r.out))
	r.send(stamped(r.in, 0, "k", `"plain"`), stamped(r.in, 0, "k", "\x00\xff{"), stamped(r.in, 0, "k", "\ufeff\"marked\""), stamped(r.in, 0, "k", "\ufeff{"))
	err := r.start(topology).wait()
	if failure, ok := errors.AsType[*processor.Error](err); !ok || failure.Offset != 1 || r.committed() != 1 {
		t.Fatalf("Run returned %v with offset %d committed, want both at offset 1", err, r.committed())
	}
	for range 2 {
		r.drain(topology, 1, acceptingAll)
	}
	r.wantValues("plain", "marked")
	if letters := r.await(r.app+"-dead-letters", 2); len(letters) != 2 || r.committed() != 4 {
		t.Errorf("%d dead letters and offset %d are committed, want 2 and 4", len(letters), r.committed())
	}
}

func TestOffsetStaysBeforeWhatIsTooLargeToWrite(t *testing.T) {
	t.Parallel()
	huge := strings.Repeat("x", 2<<20)
	for name, step := range map[string]func(pairs) pairs{
		"the second of three outputs": func(s pairs) pairs {
			return s.FlatMap(func(_, v string, emit func(string)) error { emit(v); emit(huge); emit(v); return nil })
		},
		"state": func(s pairs) pairs {
			s.Map(func(_, _ string) (string, error) { return huge, nil }).Table("rows")
			return s
		},
		"dead letter": visit(func(string) error { return errBad }),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			testenv.CreateTopic(t, r.brokers, r.app+"-dead-letters", 1, "max.message.bytes=200")
			r.feedKey("k", 1)
			r.start(r.through(step)).fails("offset 0")
			// Setting the record aside is no way out, as its dead letter does not fit either.
			r.start(r.through(step), acceptingAll).fails("offset 0", "max.message.bytes")
			if r.wantValues(); r.committed() != 0 {
				t.Errorf("offset %d is committed", r.committed())
			}
		})
	}
}

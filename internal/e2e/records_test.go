package e2e

import (
	"errors"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/txn"
)

var headers = []kgo.RecordHeader{{Key: "null"}, {Key: "empty", Value: []byte{}}, {Key: "twice", Value: []byte("1")}, {Key: "twice", Value: []byte{0, 0xff}}}

func TestRecordsPassIntact(t *testing.T) {
	t.Parallel()
	for _, stamp := range []string{"CreateTime", "LogAppendTime"} {
		t.Run(stamp, func(t *testing.T) {
			r := newRig(t, 1)
			r.in += "-" + stamp
			testenv.CreateTopic(t, r.brokers, r.in, 1, "message.timestamp.type="+stamp)
			codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
			for _, codec := range codecs {
				key, long := []byte("k"), []byte(strings.Repeat("shrinks well ", 500))
				r.check(testenv.Client(t, r.brokers, kgo.ProducerBatchCompression(codec), kgo.ProducerLinger(time.Second)).ProduceSync(t.Context(),
					&kgo.Record{Topic: r.in, Key: key, Value: long, Headers: headers, Timestamp: time.UnixMilli(2e12 / 2)},
					&kgo.Record{Topic: r.in, Key: key, Value: []byte{}, Timestamp: time.UnixMilli(5)},
					&kgo.Record{Topic: r.in, Key: []byte{}, Headers: headers[:1]},
					&kgo.Record{Topic: r.in, Value: long},
				).FirstErr())
			}
			r.start(r.through(func(s pairs) pairs { return s.Repartition("shuffle", 1) }))

			used := map[uint8]bool{}
			out := r.await(r.out, 4*len(codecs))
			for i, in := range r.await(r.in, len(out)) {
				used[in.Attrs.CompressionType()] = true
				essence := func(r *kgo.Record) kgo.Record {
					return kgo.Record{Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp}
				}
				if !reflect.DeepEqual(essence(out[i]), essence(in)) {
					t.Errorf("record %d is %.40v, want %.40v", i, essence(out[i]), essence(in))
				}
			}
			if len(used) != len(codecs) {
				t.Errorf("the input has only the codecs %v", used)
			}
		})
	}
}

func TestLagPassesMarkersAndAbortedData(t *testing.T) {
	r := newRig(t, 1)
	abortedRecord := func() *kgo.Record { return &kgo.Record{Topic: r.in, Key: []byte("key-0"), Value: []byte(aborted)} }
	reaches := func(offset int64) {
		testenv.Eventually(t, patience, "offset "+strconv.FormatInt(offset, 10), func() bool { return r.committed() == offset })
	}
	r.begin(abortedRecord())(kgo.TryAbort)
	i := r.start(r.through(tally))
	i.settled(1)
	reaches(2)
	r.begin(r.batch(3)...)(kgo.TryCommit)
	reaches(6)
	end := r.begin(abortedRecord())
	r.feed(2)
	i.until(1, "to lag behind the open transaction", func(s stream.TaskStatus) bool { return s.Lag == 3 })
	end(kgo.TryAbort)
	reaches(10)
	i.settled(1)
	r.exact()
}

func TestStatus(t *testing.T) {
	r := newRig(t, 1)
	gate := make(chan struct{})
	open := sync.OnceFunc(func() { close(gate) })
	defer open()
	when := time.UnixMilli(1e12)
	record := r.next("k")
	record.Timestamp = when
	testenv.Produce(t, r.brokers, record)
	i := r.start(r.through(visit(func(value string) error {
		if value == "2" {
			<-gate
		}
		return nil
	})))
	got := i.settled(1)[0]
	if want := []stream.InputStatus{{Topic: r.in, Committed: 1, Position: 1, End: 1}}; !reflect.DeepEqual(got.Inputs, want) || !got.EventTime.Equal(when) || got.Task.App != r.app {
		t.Errorf("the status is %+v, want inputs %+v and time %v", got, want, when)
	}
	if err := i.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "already running") {
		t.Errorf("a second Run returned %v", err)
	}

	r.feedKey("k", 9)
	i.until(1, "to lag while user code is stuck", func(s stream.TaskStatus) bool { return s.Lag == 9 })
	open()
	i.settled(1)
	if i.stop(); len(i.Status()) > 0 {
		t.Errorf("a stopped app has tasks %v", i.Status())
	}
}

var errBad = errors.New("bad value")

func TestFailingRecordStopsTheApp(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func() error{"error": func() error { return errBad }, "panic": func() error { panic(errBad) }} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			r.feedKey("k", 10)
			broken := r.through(tally, visit(func(value string) error { // the store has been changed by then
				if value == "5" {
					return fail()
				}
				return nil
			}))
			for range 2 {
				err := r.start(broken).wait()
				failure, ok := errors.AsType[*processor.Error](err)
				if !ok || failure.Position != (processor.Position{Topic: r.in, Offset: 4}) || !errors.Is(err, errBad) {
					t.Fatalf("Run returned %v, want the failure of offset 4", err)
				}
				if r.wantValues("1", "2", "3", "4"); r.committed() != 4 {
					t.Fatalf("offset %d is committed, want 4", r.committed())
				}
			}
			r.round(r.through(tally), 0)
		})
	}
}

func TestDeadLetters(t *testing.T) {
	r := newRig(t, 1)
	topology := r.through(tally, func(s pairs) pairs {
		return s.Map(func(_, v string) (string, error) {
			if strings.HasPrefix(v, "bad") {
				return "", errBad
			} else if strings.HasPrefix(v, "huge") {
				return strings.Repeat("x", 2<<20), nil
			}
			return v, nil
		})
	})
	bad := func(value string) *kgo.Record {
		return &kgo.Record{Topic: r.in, Key: []byte("k"), Value: []byte(value), Headers: headers}
	}
	input := []*kgo.Record{r.next("k"), bad("bad"), r.next("k"), bad("huge"), r.next("k"), bad("bad at the end")}
	testenv.Produce(t, r.brokers, input...)
	for range 2 { // the second run must write none again
		i := r.start(topology, func(c *stream.Config) { c.DeadLetters.Accept = stream.AcceptAll })
		i.settled(1)
		i.stop()
	}
	r.exact()
	letters := r.await(r.app+"-dead-letters", 3)
	if len(letters) != 3 || r.committed() != 6 {
		t.Fatalf("%d dead letters and offset %d are committed, want 3 and 6", len(letters), r.committed())
	}
	for i, cause := range []string{errBad.Error(), "max.message.bytes", errBad.Error()} {
		letter, err := txn.ParseDeadLetter(letters[i])
		r.check(err)
		if in := input[2*i+1]; letter.Position != (processor.Position{Topic: r.in, Offset: in.Offset}) || string(letter.Key) != "k" ||
			string(letter.Value) != string(in.Value) || len(letter.Headers) != len(headers) || !strings.Contains(letter.Err.Error(), cause) {
			t.Errorf("dead letter %d is %#v", i, letter)
		}
	}
}

func TestTransientErrorIsRetried(t *testing.T) {
	r := newRig(t, 1)
	var mended atomic.Bool
	r.feedKey("k", 10)
	i := r.start(r.through(tally, visit(func(value string) error {
		if value == "5" && !mended.Load() {
			return processor.Transient(errBad)
		}
		return nil
	})), func(c *stream.Config) { c.DeadLetters.Accept = stream.AcceptAll })
	i.until(1, "to show the error", func(s stream.TaskStatus) bool { return errors.Is(s.Err, errBad) && s.Lag == 6 })
	mended.Store(true)
	r.exact()
	if s := i.settled(1)[0]; s.Err != nil || len(r.await(r.app+"-dead-letters", 0)) > 0 {
		t.Errorf("the error left a dead letter, or is still in the status: %v", s.Err)
	}
}

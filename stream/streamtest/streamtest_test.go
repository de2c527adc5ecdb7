package streamtest_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

var (
	clicks = stream.NewTopic("clicks", serde.String, serde.String)
	totals = stream.NewTopic("totals", serde.String, serde.Int64)
)

func counting() *stream.Topology {
	t := stream.NewTopology()
	t.From(clicks).Count("n").To(totals)
	return t
}

// A local store is rebuilt by running its step again, which shows what a crash lost.
func TestEachCrashLosesWhatItSays(t *testing.T) {
	for point, want := range map[streamtest.CrashPoint]string{
		0:                           "open 1 2 3",
		streamtest.BeforeCommit:     "open 1 2 open 2 3",
		streamtest.CommitUnknown:    "open 1 2 open 2 3",
		streamtest.BeforeLocalWrite: "open 1 2 open 2 3",
		streamtest.LoseState:        "open 1 2 open 1 2 3",
	} {
		var calls []string
		topology, sums := stream.NewTopology(), store.New("sums", serde.String, serde.Int64, store.Local())
		topology.From(clicks).Process("p", func() processor.Func[string, string, int64] {
			calls = append(calls, "open")
			return func(c *processor.Context[string, int64], r processor.Record[string, string]) error {
				n, _ := sums.Get(c, r.Key)
				sums.Put(c, r.Key, n+1)
				c.Emit(n + 1)
				calls = append(calls, r.Value)
				return nil
			}
		}, sums).To(totals)
		d := streamtest.New(t, topology, stream.Config{}, 1)
		for _, v := range []string{"1", "2", "3"} {
			if v == "2" && point != 0 {
				d.Crash(point)
			}
			d.Send(clicks, "k", v, time.Unix(0, 0))
			if err := d.Drain(); err != nil {
				t.Fatal(err)
			}
		}
		var results []int64
		for _, r := range d.Read(totals) {
			results = append(results, r.Value)
		}
		if got := strings.Join(calls, " "); got != want || fmt.Sprint(results) != "[1 2 3]" {
			t.Errorf("crash point %d: calls %q, want %q; results %v", point, got, want, results)
		}
	}
}

// fatal records how a test would have ended.
type fatal struct {
	testing.TB
	message chan string
}

func (f fatal) Fatal(args ...any) { f.Fatalf("%s", fmt.Sprint(args...)) }

func (f fatal) Fatalf(format string, args ...any) {
	f.message <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestMistakesEndTheTest(t *testing.T) {
	type raw = processor.Record[[]byte, []byte]
	for want, mistake := range map[string]func(testing.TB, *streamtest.Driver){
		"reads no topic": func(tb testing.TB, _ *streamtest.Driver) {
			streamtest.New(tb, stream.NewTopology(), stream.Config{}, 1)
		},
		"0 partitions": func(tb testing.TB, _ *streamtest.Driver) { streamtest.New(tb, counting(), stream.Config{}, 0) },
		`topic "typo"`: func(_ testing.TB, d *streamtest.Driver) { d.SendRaw("typo", raw{}) },
		"no partition 2": func(_ testing.TB, d *streamtest.Driver) {
			d.SendRaw("clicks", raw{Source: processor.Position{Partition: 2}})
		},
		`no sink "typo"`: func(_ testing.TB, d *streamtest.Driver) { d.Sunk[string, int64]("typo") },
		"0: decode value": func(_ testing.TB, d *streamtest.Driver) {
			d.SendRaw("totals", raw{Value: []byte("x")})
			d.Read(totals)
		},
	} {
		tb := fatal{t, make(chan string, 1)}
		go func() {
			defer close(tb.message)
			mistake(tb, streamtest.New(tb, counting(), stream.Config{}, 2))
		}()
		if got := <-tb.message; !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

package e2edb

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

const patience = time.Minute

func awaitEqual(t *testing.T, what, want string, get func() string) {
	t.Helper()
	var got string
	defer func() {
		if got != want {
			t.Logf("last seen: %.2000s", got)
		}
	}()
	testenv.Eventually(t, patience, what+" to be "+want, func() bool { got = get(); return got == want })
}

type (
	texts    = stream.Stream[string, string]
	topology = func(in texts)
)

// app has an input and an output topic, and runs topologies in this process.
type app struct {
	t *testing.T
	stream.Config
	in, out string
	admin   *kadm.Client
	failure error // the last that fails saw
}

func newApp(t *testing.T, partitions int) *app {
	name, brokers := testenv.Name(t, "db"), testenv.Kafka(t)
	a := &app{t: t, in: name + "-in", out: name + "-out", admin: kadm.NewClient(testenv.Client(t, brokers))}
	a.Config = stream.Config{Name: name, Brokers: brokers, StateDir: t.TempDir(), Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
	testenv.CreateTopic(t, brokers, a.in, partitions)
	testenv.CreateTopic(t, brokers, a.out, partitions)
	return a
}

func topic(name string) stream.Topic[string, string] {
	return stream.NewTopic(name, serde.String, serde.String)
}

// sent is the time of the records that send writes, each with the header h=v.
var sent = time.Now().Add(-time.Hour).Truncate(time.Millisecond)

// send takes records as "key=value".
func (a *app) send(pairs ...string) {
	var records []*kgo.Record
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		records = append(records, &kgo.Record{Topic: a.in, Key: []byte(key), Value: []byte(value), Timestamp: sent, Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("v")}}})
	}
	testenv.Produce(a.t, a.Brokers, records...)
}

func (a *app) build(f topology) *stream.App {
	t := stream.NewTopology()
	f(t.From(topic(a.in)))
	app, err := stream.NewApp(t, a.Config)
	must(a.t, err)
	return app
}

// start runs f until stop is called or the test ends. It must not fail.
func (a *app) start(f topology) (app *stream.App, stop func()) {
	app = a.build(f)
	ctx, cancel := context.WithCancel(a.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := app.Run(ctx); err != nil {
			a.t.Errorf("Run: %v", err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	a.t.Cleanup(stop)
	return app, stop
}

// run runs f until p has the wanted rows.
func (a *app) run(f topology, p place, want ...string) {
	a.t.Helper()
	_, stop := a.start(f)
	defer stop()
	p.await(a.t, want...)
}

// fails runs f until it stops with an error that mentions some text.
func (a *app) fails(f topology, mention string) {
	a.t.Helper()
	ctx, cancel := context.WithTimeout(a.t.Context(), patience)
	defer cancel()
	err := a.build(f).Run(ctx)
	if err == nil || !strings.Contains(err.Error(), mention) {
		a.t.Fatalf("Run returned %v, want an error that mentions %q", err, mention)
	}
	a.failure = err
}

// into is the topology that copies its input to p.
func into(p place) topology { return func(in texts) { in.Into("rows", p.sink("")) } }

// concat replaces each value with all of its key's so far, which a store keeps.
func concat(in texts, options ...store.Option) texts {
	sofar := store.New("sofar", serde.String, serde.String, options...)
	return in.Process("concat", func() processor.Func[string, string, string] {
		return func(c *processor.Context[string, string], r record) error {
			before, _ := sofar.Get(c, r.Key)
			sofar.Put(c, r.Key, before+r.Value)
			if r.Value == "!" {
				return errors.New("this record must leave no trace")
			}
			c.Emit(before + r.Value)
			return nil
		}
	}, sofar)
}

func (a *app) wantLetters(p place, want ...string) {
	a.t.Helper()
	var got []string
	must(a.t, p.db.DeadLetters(a.t.Context(), a.Name, func(l processor.Error) bool {
		got = append(got, fmt.Sprintf("%d:%s=%s", l.Offset, l.Key, l.Value))
		if !l.Time.Equal(sent) || fmt.Sprintf("%s", l.Headers) != "[{h v}]" {
			a.t.Errorf("dead letter %v has time %v and headers %q, want those of its record", l.Position, l.Time, l.Headers)
		}
		return true
	}))
	if fmt.Sprint(got) != fmt.Sprint(want) {
		a.t.Errorf("the dead letters are %v, want %v", got, want)
	}
}

func (a *app) awaitMirror(next int64) {
	a.t.Helper()
	awaitEqual(a.t, "the group's offset", fmt.Sprint(next), func() string {
		offsets, _ := a.admin.FetchOffsets(a.t.Context(), a.Name) // the group may not exist yet
		o, _ := offsets.Lookup(a.in, 0)
		return fmt.Sprint(o.At)
	})
}

func (a *app) wantSettings(topic string, want map[string]string) {
	a.t.Helper()
	found, err := a.admin.DescribeTopicConfigs(a.t.Context(), topic)
	must(a.t, err)
	got := map[string]string{}
	for _, c := range found[0].Configs {
		got[c.Key] = c.MaybeValue()
	}
	for name, value := range want {
		if got[name] != value {
			a.t.Errorf("topic %q has %s=%s, want %s", topic, name, got[name], value)
		}
	}
}

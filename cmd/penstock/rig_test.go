package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/checkpoint/pebblesink"
	"github.com/penstock-go/penstock/checkpoint/postgres"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

const patience = time.Minute

func TestMain(m *testing.M) {
	testenv.MostlyWaiting(8)
	goleak.VerifyTestMain(m)
}

type (
	texts  = stream.Stream[string, string]
	record = processor.Record[string, string]
	step   = func(texts) texts
)

// A rig is an app with one input. Its results are "key=value", wherever they go.
type rig struct {
	*testing.T
	stream.Config
	in, out string
	admin   *kadm.Client
	// place is where the next run puts its results, and steps what comes before.
	place string
	steps []step
	want  []string
	// adjust, unless nil, changes the settings for the app alone.
	adjust func(*stream.Config)

	pool     *pgxpool.Pool
	dir      string     // of Pebble
	pebble   *pebble.DB // open only while the app runs
	inPebble map[string][]string
	env      map[string]string
}

func newRig(t *testing.T, place string, steps ...step) *rig {
	t.Parallel()
	return rigOn(t, testenv.Kafka(t), place, steps...)
}

func rigOn(t *testing.T, brokers []string, place string, steps ...step) *rig {
	name := testenv.Name(t, "cli")
	r := &rig{
		T: t, in: "in-" + name, out: "out-" + name, admin: kadm.NewClient(testenv.Client(t, brokers)), place: place, steps: steps,
		Config:   stream.Config{Name: name, Brokers: brokers, StateDir: t.TempDir(), Logger: slog.New(slog.NewTextHandler(t.Output(), nil))},
		inPebble: map[string][]string{}, env: map[string]string{"PENSTOCK_APP": name, "PENSTOCK_BROKERS": strings.Join(brokers, ",")},
	}
	testenv.CreateTopic(t, brokers, r.in, 1)
	testenv.CreateTopic(t, brokers, r.out, 1)
	return r
}

// everywhere runs a test with each committer.
func everywhere(t *testing.T, test func(*rig), steps ...step) {
	t.Parallel()
	for _, place := range []string{"kafka", "postgres", "pebble"} {
		t.Run(place, func(t *testing.T) { test(newRig(t, place, steps...)) })
	}
}

func (r *rig) must(errs ...error) {
	r.Helper()
	if err := cmp.Or(errs...); err != nil {
		r.Fatal(err)
	}
}

// Name is the test's, and app the app's.
func (r *rig) Name() string { return r.T.Name() }

func (r *rig) app() string { return r.Config.Name }

// history replaces a value with all of its key's so far.
func history(values serde.Codec[string], options ...store.Option) step {
	return func(in texts) texts {
		seen := store.New("seen", serde.String, values, options...)
		return in.Process("history", func() processor.Func[string, string, string] {
			return func(c *processor.Context[string, string], in record) error {
				all, _ := seen.Get(c, in.Key)
				seen.Put(c, in.Key, all+in.Value)
				c.Emit(all + in.Value)
				return nil
			}
		}, seen)
	}
}

var logged, local = history(serde.String), history(serde.String, store.Local())

func spread(n int32) step { return func(in texts) texts { return in.Repartition("spread", n) } }

// picky fails the values that have "!" in them.
func picky(in texts) texts {
	return in.Map(func(_, v string) (string, error) {
		if strings.Contains(v, "!") {
			return "", errors.New("too loud: \x1b[31m\nsecond line")
		}
		return v, nil
	})
}

func textTopic(name string) stream.Topic[string, string] {
	return stream.NewTopic(name, serde.String, serde.String)
}

func (r *rig) build() *stream.App {
	t := stream.NewTopology()
	s := t.From(textTopic(r.in))
	for _, step := range r.steps {
		s = step(s)
	}
	switch r.place {
	case "kafka":
		s.To(textTopic(r.out))
	case "postgres":
		s.Into("rows", postgres.Batch(postgres.New(r.database()), func(ctx context.Context, tx pgx.Tx, rs []record) (err error) {
			for i := 0; i < len(rs) && err == nil; i++ {
				_, err = tx.Exec(ctx, "INSERT INTO results VALUES ($1)", rs[i].Key+"="+rs[i].Value)
			}
			return err
		}))
	case "pebble":
		s.Into("rows", r.pebbleSink())
	}
	config := r.Config
	if r.adjust != nil {
		r.adjust(&config)
	}
	app, err := stream.NewApp(t, config)
	r.must(err)
	return app
}

func (r *rig) pebbleSink() checkpoint.Sink[string, string] {
	if r.dir == "" {
		r.dir = r.TempDir()
	}
	var err error
	r.pebble, err = pebble.Open(r.dir, &pebble.Options{Logger: quiet{pebble.DefaultLogger}})
	r.must(err)
	return pebblesink.Batch(pebblesink.New(r.pebble, []byte("penstock/")), func(b *pebble.Batch, rs []record) (err error) {
		for _, row := range rs {
			if err = errors.Join(err, b.Merge([]byte("results"), []byte(row.Key+"="+row.Value+" "), nil)); strings.Contains(row.Value, "?") {
				return errors.New("no questions")
			}
		}
		return err
	})
}

// database rejects the values that have "?" in them, as the Pebble sink does.
func (r *rig) database() *pgxpool.Pool {
	if r.pool == nil {
		var err error
		r.env["PENSTOCK_POSTGRES"] = testenv.Postgres(r)
		r.pool, err = pgxpool.New(context.Background(), r.env["PENSTOCK_POSTGRES"])
		r.must(err)
		r.Cleanup(r.pool.Close)
		_, err = r.pool.Exec(r.Context(), "CREATE TABLE results (pair text CHECK (pair NOT LIKE '%?%'))")
		r.must(err)
	}
	return r.pool
}

// results returns those of every run, in all places.
func (r *rig) results() (all []string) {
	if r.pool != nil {
		r.must(r.pool.QueryRow(r.Context(), "SELECT array(SELECT pair FROM results)").Scan(&all))
	}
	if r.pebble != nil {
		if value, closer, err := r.pebble.Get([]byte("results")); err == nil {
			r.inPebble[r.dir] = strings.Fields(string(value))
			r.must(closer.Close())
		}
	}
	for _, pairs := range r.inPebble {
		all = append(all, pairs...)
	}
	for _, out := range testenv.ReadCommitted(r, r.Brokers, r.out) {
		all = append(all, fmt.Sprintf("%s=%s", out.Key, out.Value))
	}
	slices.Sort(all)
	return all
}

func (r *rig) closePebble() {
	if r.pebble != nil {
		r.results()
		r.must(r.pebble.Close())
		r.pebble = nil
	}
}

// send writes pairs, each a second after the one before.
func (r *rig) send(pairs string) {
	ends, err := r.admin.ListEndOffsets(r.Context(), r.in)
	r.must(err)
	var records []*kgo.Record
	for i, pair := range strings.Fields(pairs) {
		key, value, _ := strings.Cut(pair, "=")
		records = append(records, &kgo.Record{
			Topic: r.in, Key: []byte(key), Value: []byte(value), Timestamp: timeOf(int(ends[r.in][0].Offset) + i), Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("\xff")}},
		})
	}
	testenv.Produce(r, r.Brokers, records...)
}

var epoch = time.Now().Add(-time.Hour).Truncate(time.Second)

func timeOf(offset int) time.Time { return epoch.Add(time.Duration(offset) * time.Second) }

// An instance is the app while it runs.
type instance struct {
	*rig
	*stream.App
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func (r *rig) start() *instance {
	ctx, cancel := context.WithTimeout(r.Context(), 2*patience)
	i := &instance{rig: r, App: r.build(), cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(i.done)
		i.err = i.App.Run(ctx) //nolint:staticcheck // the test has a Run too
	}()
	r.Cleanup(func() {
		if <-i.done; r.pebble != nil {
			_, r.pebble = r.pebble.Close(), nil // the test has failed
		}
	})
	return i
}

// gives waits until the app has caught up, and has added these results and no others.
func (i *instance) gives(results string) *instance {
	i.Helper()
	i.want = append(i.want, strings.Fields(results)...)
	slices.Sort(i.want)
	testenv.Eventually(i, patience, "the results "+results, func() bool {
		select {
		case <-i.done:
			i.Fatalf("Run returned %v", i.err)
		default:
		}
		tasks := i.Status()
		busy := slices.ContainsFunc(tasks, func(t stream.TaskStatus) bool { return t.State != stream.Running || t.Lag > 0 })
		return len(tasks) > 0 && !busy && len(i.results()) >= len(i.want)
	})
	if got := i.results(); !slices.Equal(got, i.want) {
		i.Fatalf("the results are %q, want %q", got, i.want)
	}
	return i
}

func (i *instance) stop() {
	i.Helper()
	i.cancel()
	<-i.done
	i.closePebble()
	i.must(i.err)
}

// round sends pairs, and runs the app until it gives the results.
func (r *rig) round(pairs, results string) {
	r.Helper()
	r.send(pairs)
	r.start().gives(results).stop()
}

// refusal runs the app until it fails with a phrase.
func (r *rig) refusal(phrase string) error {
	r.Helper()
	i := r.start()
	defer i.cancel()
	if <-i.done; i.err == nil || !strings.Contains(i.err.Error(), phrase) {
		r.Fatalf("Run returned %v, want an error with %q", i.err, phrase)
	}
	r.closePebble()
	return i.err
}

var namedCommand = regexp.MustCompile("`penstock ([^`]+)`")

// obey runs the command that an error names.
func (r *rig) obey(refusal error) string {
	r.Helper()
	m := namedCommand.FindStringSubmatch(refusal.Error())
	if m == nil {
		r.Fatalf("no command is named in: %v", refusal)
	}
	if strings.HasPrefix(m[1], "reset") {
		m[1] += " --yes"
	}
	return r.do(m[1])
}

// call runs the tool. IN stands for the input.
func (r *rig) call(command string) (stdout, stderr string, code int) {
	args := strings.Fields(strings.ReplaceAll(command, "IN", r.in))
	if r.dir != "" && r.pebble == nil {
		args = append(args, "--pebble", r.dir)
	}
	return call(r.Context(), r.env, args...)
}

func call(ctx context.Context, env map[string]string, args ...string) (stdout, stderr string, code int) {
	var out, errs strings.Builder
	code = run(ctx, args, func(name string) string { return env[name] }, &out, &errs)
	return out.String(), errs.String(), code
}

// do returns the output of a command that must work, with single spaces between
// columns. It must have the phrases.
func (r *rig) do(command string, phrases ...string) string {
	r.Helper()
	stdout, stderr, code := r.call(command)
	if code != 0 {
		r.Fatalf("penstock %s: %s", command, stderr)
	}
	stdout = regexp.MustCompile(` +`).ReplaceAllString(stdout, " ")
	for _, phrase := range phrases {
		if phrase = strings.ReplaceAll(phrase, "IN:", r.in+":"); !strings.Contains(stdout, phrase) {
			r.Fatalf("penstock %s does not say %q:\n%s", command, phrase, stdout)
		}
	}
	return stdout
}

func (r *rig) refuses(command, phrase string) {
	r.Helper()
	if stdout, stderr, code := r.call(command); code == 0 || !strings.Contains(stderr, phrase) {
		r.Fatalf("penstock %s exited with %d, want a failure with %q:\n%s%s", command, code, phrase, stdout, stderr)
	}
}

// objects returns a command's output under --json.
func objects[T any](r *rig, command string) (all []T) {
	r.Helper()
	for line := range strings.Lines(r.do(command + " --json")) {
		var v T
		r.must(json.Unmarshal([]byte(line), &v))
		all = append(all, v)
	}
	return all
}

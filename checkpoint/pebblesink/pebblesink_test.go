package pebblesink_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/checkpoint/checkpointtest"
	"github.com/penstock-go/penstock/checkpoint/pebblesink"
	"github.com/penstock-go/penstock/internal/hook"
	"github.com/penstock-go/penstock/processor"
)

const reserved = "m/"

// A step is a record that says what the function does for it.
type step = func(*pebble.Batch) error

var task = checkpoint.Task{App: "app", Stage: "stage", Topics: []string{"in"}}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

type quiet struct{ pebble.Logger }

func (quiet) Infof(string, ...any) {}

func openPebble(tb testing.TB, dir string, o pebble.Options) *pebble.DB {
	o.Logger = quiet{pebble.DefaultLogger}
	db, err := pebble.Open(dir, &o)
	must(tb, err)
	tb.Cleanup(func() { must(tb, db.Close()) })
	return db
}

func inMemory(tb testing.TB) (*pebble.DB, *pebblesink.DB) {
	store := openPebble(tb, "", pebble.Options{FS: vfs.NewMem()})
	return store, pebblesink.New(store, []byte(reserved))
}

func stepSink(db *pebblesink.DB) checkpoint.Sink[int, step] {
	return pebblesink.Batch(db, func(b *pebble.Batch, rs []processor.Record[int, step]) error {
		for _, r := range rs {
			if err := r.Value(b); err != nil {
				return err
			}
		}
		return nil
	})
}

func render(db *pebblesink.DB, steps ...step) checkpoint.Write {
	rs := make([]processor.Record[int, step], len(steps))
	for i, s := range steps {
		rs[i].Value = s
	}
	w, _ := stepSink(db).Render(rs) // it can't fail
	return w
}

// parts makes each rejected step a dead letter, whose offset is its index.
type parts struct {
	db    *pebblesink.DB
	steps []step
}

func (p parts) Len() int { return len(p.steps) }
func (p parts) Render(from, to int) ([]checkpoint.Write, error) {
	return []checkpoint.Write{render(p.db, p.steps[from:to]...)}, nil
}
func (p parts) Reject(i int, cause error) (processor.Error, error) {
	return processor.Error{Topic: "in", Offset: int64(i), Err: cause}, nil
}

// commit opens the task, and commits an epoch with a record for each step.
func commit(ctx context.Context, db *pebblesink.DB, t checkpoint.Task, steps ...step) error {
	from, err := db.Open(ctx, t)
	if err != nil {
		return err
	}
	to := checkpoint.Checkpoint{Owner: from.Owner, Inputs: slices.Clone(from.Inputs)}
	to.Inputs[0].Next = max(to.Inputs[0].Next, 0) + int64(len(steps))
	return db.Commit(ctx, []checkpoint.Epoch{{Task: t, From: from, To: to, Writes: []checkpoint.Write{render(db, steps...)}, Parts: parts{db, steps}}})
}

func set(key, value string) step {
	return func(b *pebble.Batch) error { return b.Set([]byte(key), []byte(value), nil) }
}

func fail(err error) step { return func(*pebble.Batch) error { return err } }

// contents returns the user's keys.
func contents(tb testing.TB, r pebble.Reader) map[string]string {
	it, err := r.NewIter(nil)
	must(tb, err)
	all := map[string]string{}
	for it.First(); it.Valid(); it.Next() {
		if key := string(it.Key()); !strings.HasPrefix(key, reserved) {
			all[key] = string(it.Value())
		}
	}
	must(tb, it.Close())
	return all
}

func deadOffsets(tb testing.TB, db *pebblesink.DB) (offsets []int64) {
	must(tb, db.DeadLetters(tb.Context(), task.App, func(e processor.Error) bool {
		offsets = append(offsets, e.Offset)
		return true
	}))
	return offsets
}

func TestConformance(t *testing.T) {
	checkpointtest.Run(t, checkpointtest.Subject{New: func(tb testing.TB) checkpointtest.Place {
		store, _ := inMemory(tb)
		only := func(s step) func(checkpoint.Committer) checkpoint.Write {
			return func(c checkpoint.Committer) checkpoint.Write { return render(c.(*pebblesink.DB), s) }
		}
		return checkpointtest.Place{
			Committer: func(checkpoint.Task) checkpoint.Committer { return pebblesink.New(store, []byte(reserved)) },
			Write: func(c checkpoint.Committer, ids ...int) checkpoint.Write {
				var steps []step
				for _, id := range ids {
					steps = append(steps, func(b *pebble.Batch) error { return b.Merge([]byte("ids"), fmt.Append(nil, id, " "), nil) })
				}
				return render(c.(*pebblesink.DB), steps...)
			},
			Committed: func() (ids []int) {
				for field := range strings.FieldsSeq(contents(tb, store)["ids"]) {
					id, err := strconv.Atoi(field)
					must(tb, err)
					ids = append(ids, id)
				}
				return ids
			},
			Rejected: only(fail(errors.New("bad record"))),
			Failing:  only(fail(&fs.PathError{Op: "read", Path: "000007.sst", Err: syscall.EIO})),
		}
	}})
}

func TestCrashKeepsExactlyWhatWasAcknowledged(t *testing.T) {
	disk := vfs.NewCrashableMem()
	db := pebblesink.New(openPebble(t, "", pebble.Options{FS: disk}), []byte(reserved))
	wantAfterCrash := func(records int) {
		store := openPebble(t, "", pebble.Options{FS: disk.CrashClone(vfs.CrashCloneCfg{})})
		positions, err := pebblesink.New(store, []byte(reserved)).Positions(task.App)
		must(t, err)
		if keys, next := len(contents(t, store)), positions["in"][0]; keys != records || next != int64(records) {
			t.Errorf("after a crash there are %d keys and offset %d, want %d of both", keys, next, records)
		}
	}
	hooked := 0
	for i := range 3 {
		ctx := hook.With(t.Context(), func(hook.Point) {
			hooked++
			wantAfterCrash(2 * i)
		})
		must(t, commit(ctx, db, task, set(fmt.Sprint("a", i), ""), set(fmt.Sprint("b", i), "")))
		wantAfterCrash(2*i + 2)
	}
	if hooked != 3 {
		t.Errorf("the hook ran %d times, want 3", hooked)
	}
}

func TestWriteOnlyIsReadByASinkThatSharesItsBatch(t *testing.T) {
	store, db := inMemory(t)
	blind, err := pebblesink.WriteOnly(db, func(b *pebble.Batch, rs []processor.Record[string, string]) error {
		return set(rs[0].Key, fmt.Sprint(b.Indexed()))(b)
	}).Render([]processor.Record[string, string]{{Key: "indexed"}})
	must(t, err)
	reader := render(db, func(b *pebble.Batch) error { return set("read", contents(t, b)["indexed"])(b) })
	for _, c := range []struct {
		writes []checkpoint.Write
		want   string
	}{{[]checkpoint.Write{blind}, "map[indexed:false]"}, {[]checkpoint.Write{blind, reader}, "map[indexed:true read:true]"}} {
		at, err := db.Open(t.Context(), task)
		must(t, err)
		must(t, db.Commit(t.Context(), []checkpoint.Epoch{{Task: task, From: at, To: at, Writes: c.writes}}))
		if got := fmt.Sprint(contents(t, store)); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestPositions(t *testing.T) {
	_, db := inMemory(t)
	for partition, records := range []int{2, 3} {
		two := checkpoint.Task{App: "app", Partition: int32(partition), Topics: []string{"in", "idle"}}
		must(t, commit(t.Context(), db, two, slices.Repeat([]step{set("k", "v")}, records)...))
	}
	must(t, commit(t.Context(), db, checkpoint.Task{App: "apple", Topics: []string{"other"}}))
	got, err := db.Positions("app")
	if want := (map[string]map[int32]int64{"in": {0: 2, 1: 3}}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("Positions returned %v and %v, want %v", got, err, want)
	}
}

func TestReservedPrefixIsRefused(t *testing.T) {
	type b = *pebble.Batch
	for name, tc := range map[string]struct {
		step    step
		refused bool
	}{
		"set":                     {set("m/v", "2"), true},
		"the prefix itself":       {set("m/", ""), true},
		"merge":                   {func(b b) error { return b.Merge([]byte("m/v"), []byte("2"), nil) }, true},
		"delete":                  {func(b b) error { return b.Delete([]byte("m/v"), nil) }, true},
		"range over":              {func(b b) error { return b.DeleteRange(nil, []byte("z"), nil) }, true},
		"range into":              {func(b b) error { return b.DeleteRange([]byte("l"), []byte("m/\x00"), nil) }, true},
		"range out of":            {func(b b) error { return b.DeleteRange([]byte("m/o"), []byte("z"), nil) }, true},
		"range key set":           {func(b b) error { return b.RangeKeySet([]byte("l"), []byte("z"), nil, nil, nil) }, true},
		"range key delete":        {func(b b) error { return b.RangeKeyDelete([]byte("l"), []byte("z"), nil) }, true},
		"shorter key":             {set("m", "m/"), false},
		"range up to":             {func(b b) error { return b.DeleteRange([]byte("l"), []byte("m/"), nil) }, false},
		"range after":             {func(b b) error { return b.DeleteRange([]byte("m0"), []byte("z"), nil) }, false},
		"range key before":        {func(b b) error { return b.RangeKeySet([]byte("k"), []byte("l"), nil, []byte("z"), nil) }, false},
		"range key delete before": {func(b b) error { return b.RangeKeyDelete([]byte("k"), []byte("l"), nil) }, false},
		"log data":                {func(b b) error { return b.LogData([]byte("m/v"), nil) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			store, db := inMemory(t)
			must(t, commit(t.Context(), db, task, set("a", "1"), tc.step))
			if dead := deadOffsets(t, db); slices.Equal(dead, []int64{1}) != tc.refused || contents(t, store)["a"] != "1" {
				t.Errorf("the dead letters are %v and the keys %v; want refused to be %t", dead, contents(t, store), tc.refused)
			}
		})
	}
}

func TestFailuresOfTheFunction(t *testing.T) {
	const dead, retried, fatal = "a dead letter", "retried", "fatal"
	for name, tc := range map[string]struct {
		step step
		want string
	}{
		"error":           {fail(pebble.ErrNotFound), dead},
		"panic":           {func(*pebble.Batch) error { panic("oops") }, dead},
		"transient":       {fail(processor.Transient(errors.New("later"))), retried},
		"transient panic": {func(*pebble.Batch) error { panic(processor.Transient(errors.New("later"))) }, retried},
		"timeout":         {fail(context.DeadlineExceeded), retried},
		"corruption":      {fail(fmt.Errorf("get: %w", pebble.ErrCorruption)), fatal},
		"commit":          {func(b *pebble.Batch) error { return b.Commit(pebble.Sync) }, fatal},
		"large commit": {func(b *pebble.Batch) error {
			return errors.Join(set("k", strings.Repeat("v", 4<<20))(b), b.Commit(nil))
		}, fatal},
		"close": {(*pebble.Batch).Close, fatal},
	} {
		t.Run(name, func(t *testing.T) {
			_, db := inMemory(t)
			err := commit(t.Context(), db, task, set("a", "1"), tc.step)
			got := fatal
			if processor.IsTransient(err) {
				got = retried
			} else if len(deadOffsets(t, db)) == 1 {
				got = dead
			}
			if got != tc.want || (err == nil) != (got == dead) {
				t.Errorf("the failure was %s (%v), want %s", got, err, tc.want)
			}
		})
	}
}

// Steps read what earlier ones wrote, so any trace of a rejected one shows.
func TestSiftingEqualsOneByOne(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		key := func() []byte { return []byte{'a' + byte(random.IntN(6))} }
		steps := make([]step, 60)
		for i := range steps {
			from, to, kind, rejected := key(), key(), random.IntN(12), random.IntN(5) == 0
			steps[i] = func(b *pebble.Batch) (err error) {
				seen := []byte(contents(t, b)[string(from)])
				switch {
				case kind == 0 && seed%2 == 0:
					err = b.DeleteRange(to, []byte{to[0] + 2}, nil)
				case kind < 3:
					err = b.Delete(to, nil)
				case kind < 6:
					err = b.Merge(to, fmt.Append(nil, i, "+"), nil)
				default:
					err = b.Set(to, fmt.Append(seen, i, ","), nil)
				}
				if rejected || len(seen)%7 == 3 {
					return errors.New("bad record")
				}
				return errors.Join(err, b.Merge([]byte("log"), fmt.Append(nil, len(seen), " "), nil))
			}
		}
		store, db := inMemory(t)
		model, _ := inMemory(t)
		must(t, errors.Join(store.Set([]byte("a"), []byte("old"), nil), model.Set([]byte("a"), []byte("old"), nil)))
		var wantDead []int64
		for i, s := range steps {
			if b := model.NewIndexedBatch(); s(b) == nil {
				must(t, b.Commit(nil))
			} else {
				wantDead = append(wantDead, int64(i))
			}
		}
		must(t, commit(t.Context(), db, task, steps...))
		if got, want := contents(t, store), contents(t, model); !maps.Equal(got, want) || !slices.Equal(deadOffsets(t, db), wantDead) {
			t.Fatalf("seed %d: got %v with dead letters %v,\nwant %v with %v", seed, got, deadOffsets(t, db), want, wantDead)
		}
	}
}

// Undoing by writing the old value again would bring the key back.
func TestSiftingKeepsSingleDeleteSound(t *testing.T) {
	store, db := inMemory(t)
	bad := func(b *pebble.Batch) error { return errors.Join(set("k", "bad")(b), errors.New("bad record")) }
	must(t, commit(t.Context(), db, task, set("k", "good"), bad, func(b *pebble.Batch) error { return b.SingleDelete([]byte("k"), nil) }))
	must(t, store.Compact(t.Context(), []byte("a"), []byte("z"), false))
	if got := contents(t, store); len(got) > 0 {
		t.Errorf("the keys are %v, want none", got)
	}
}

func TestCheck(t *testing.T) {
	for name, tc := range map[string]struct {
		options     pebble.Options
		prefix, key string
		want        string
	}{
		"empty prefix":  {want: "prefix is empty"},
		"prefix in use": {prefix: reserved, key: "m/mine", want: "not Penstock's"},
		"newer format":  {prefix: reserved, key: "m/v", want: `version "2"`},
		"no log":        {prefix: reserved, options: pebble.Options{DisableWAL: true}, want: "WAL disabled"},
	} {
		t.Run(name, func(t *testing.T) {
			tc.options.FS = vfs.NewMem()
			store := openPebble(t, "", tc.options)
			must(t, store.Set([]byte(tc.key), []byte("2"), pebble.NoSync))
			err := stepSink(pebblesink.New(store, []byte(tc.prefix))).Check(t.Context())
			if err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("Check returned %v, want %q", err, tc.want)
			}
		})
	}
}

// Directories outlive releases. If this test has to change, so has the version.
func TestStoredFormat(t *testing.T) {
	store, db := inMemory(t)
	must(t, db.SavePlan(t.Context(), "app", nil, []byte("plan")))
	from, err := db.Open(t.Context(), task)
	must(t, err)
	must(t, db.Commit(t.Context(), []checkpoint.Epoch{{
		Task: task, From: from, To: checkpoint.Checkpoint{Owner: from.Owner, Inputs: []checkpoint.Position{{Topic: "in", Next: 3, Meta: "meta"}}},
		Dead: []processor.Error{{Topic: "in", Offset: 2, Step: "s", Value: []byte("v"), Headers: []processor.Header{{Key: "h"}}, Err: errors.New("e")}},
	}}))
	const zeros = "\x00\x00\x00\x00\x00\x00\x00"
	for key, want := range map[string]string{
		"m/v":                              "1",
		"m/n":                              "1",
		"m/p\x03app":                       "plan",
		"m/o\x03app\x02in\x00\x00\x00\x00": fmt.Sprintf(`{"topic":"in","partition":0,"next":3,"meta":"meta","owner":%d}`, from.Owner),
		"m/d\x03app\x02in\x00\x00\x00\x00" + zeros + "\x02" + zeros + "\x01": `{"topic":"in","partition":0,"offset":2,"time":null,"step":"s","error":"e",` +
			`"key":null,"value":"dg==","headers":[{"key":"aA==","value":null}]}`,
	} {
		got, closer, err := store.Get([]byte(key))
		if err != nil || string(got) != want {
			t.Fatalf("key %q holds %s (%v), want %s", key, got, err, want)
		}
		closer.Close()
	}
}

package plan_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/opaque"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

type (
	text  = stream.Stream[string, string]
	sizes = map[string]int32
	// topology declares steps on the topics a and b. Those that it does not call are not read.
	topology = func(a, b func() text)
)

// database is only ever compared and named.
type database struct {
	checkpoint.Database
	name string
}

func (d database) Place() string { return d.name }

type sink struct {
	checkpoint.Sink[string, string]
	name string
}

func (s sink) Database() checkpoint.Database { return database{name: s.name} }

var db, otherDB = sink{name: "db"}, sink{name: "other"}

func topic(name string) stream.Topic[string, string] {
	return stream.NewTopic(name, serde.String, serde.String)
}

func regroup(s text) text { return s.GroupBy("g", func(_, v string) string { return v }) }

func newStore(name string, options ...store.Option) store.Ref {
	return store.New(name, serde.String, serde.String, options...)
}

func use(s text, name string, stores ...store.Ref) text {
	return s.Process(name, func() processor.Func[string, string, string] { return nil }, stores...)
}

func cut(build topology) (plan.Plan, error) {
	t := stream.NewTopology()
	build(func() text { return t.From(topic("a")) }, func() text { return t.From(topic("b")) })
	stages, err := opaque.Place(t).Stages()
	return plan.Plan{App: "app", Stages: stages}, err
}

func lay(build topology, existing sizes) (plan.Layout, error) {
	p, err := cut(build)
	if err != nil {
		return plan.Layout{}, err
	}
	return p.Lay(existing)
}

// expect wants the text, or with "error: " in front, an error that contains it.
func expect(t *testing.T, got string, err error, want string) {
	t.Helper()
	part, refused := strings.CutPrefix(want, "error: ")
	if refused != (err != nil) || refused && !strings.Contains(err.Error(), part) || !refused && got != want {
		t.Errorf("\n got %s (error: %v)\nwant %s", got, err, want)
	}
}

func TestCutting(t *testing.T) {
	local := store.Local()
	for name, c := range map[string]struct {
		build topology
		want  string // each stage's inputs and place; a star marks a kept topic
	}{
		"apart":               {func(a, b func() text) { a(); b() }, "a>kafka b>kafka"},
		"readers of a topic":  {func(a, _ func() text) { a(); a() }, "a>kafka"},
		"merged":              {func(a, b func() text) { a().Merge(b()) }, "a+b>kafka"},
		"sharing a store":     {func(a, b func() text) { s := newStore("s"); use(a(), "p", s); use(b(), "q", s) }, "a+b>kafka"},
		"new key, no state":   {func(a, _ func() text) { use(regroup(a()), "p").To(topic("b")) }, "a>kafka"},
		"new key, state":      {func(a, _ func() text) { regroup(a()).Count("n") }, "a>kafka app-g-n-repartition>kafka"},
		"repartitioned once":  {func(a, _ func() text) { regroup(a()).Repartition("r", 0).Count("n") }, "a>kafka app-r-repartition>kafka"},
		"two databases apart": {func(a, b func() text) { a().Into("x", db); b().Into("y", otherDB) }, "a>db b>other"},
		"two databases":       {func(a, _ func() text) { a().Into("x", db); a().Into("y", otherDB) }, "a>kafka app-x-handover*>db app-y-handover*>other"},
		"logged store, sink":  {func(a, _ func() text) { use(a(), "p", newStore("s")).Into("x", db) }, "a>kafka app-x-handover*>db"},
		"local store, sink":   {func(a, _ func() text) { use(a(), "p", newStore("s", local)).Into("x", db) }, "a>db"},
		"repartition, sink":   {func(a, _ func() text) { a().Repartition("r", 0).Into("x", db) }, "a>kafka app-r-repartition*>db"},

		"local and logged":    {func(a, _ func() text) { a().Count("m", local); a().Count("n") }, "error: both or neither"},
		"local, two inputs":   {func(a, b func() text) { a().Merge(b()).Count("n", local) }, "error: 2 inputs"},
		"local, repartition":  {func(a, _ func() text) { regroup(a()).Count("n", local) }, "error: follows a repartition"},
		"local after a table": {func(a, _ func() text) { a().Count("m", local).Stream().Count("n", local) }, "error: a table's updates"},
		"store twice":         {func(a, _ func() text) { use(a(), "p", newStore("s"), newStore("s")) }, "error: declared twice"},
		"store twice, apart":  {func(a, b func() text) { use(a(), "p", newStore("s")); use(b(), "q", newStore("s")) }, "error: used twice"},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := cut(c.build)
			var stages []string
			for _, s := range p.Stages {
				var inputs []string
				for _, in := range s.Inputs {
					inputs = append(inputs, in.In(p.App)+map[bool]string{true: "*"}[in.Kept])
				}
				stages = append(stages, strings.Join(inputs, "+")+">"+s.Place())
			}
			expect(t, strings.Join(stages, " "), err, c.want)
		})
	}
}

func TestSizing(t *testing.T) {
	const moved, log = "app-g-n-repartition", "app-n-changelog"
	regrouped := func(a, _ func() text) { regroup(a()).Count("n") }
	for name, c := range map[string]struct {
		build    topology
		existing sizes
		want     string
	}{
		"as the writer":    {regrouped, sizes{"a": 3}, "a:3 app-g-n-repartition:3 app-n-changelog:3"},
		"the writer grew":  {regrouped, sizes{"a": 9, moved: 3, log: 3}, "a:9 app-g-n-repartition:3 app-n-changelog:3"},
		"as asked":         {func(a, _ func() text) { a().Repartition("r", 5).Count("n") }, sizes{"a": 3}, "a:3 app-n-changelog:5 app-r-repartition:5"},
		"as what it meets": {func(a, b func() text) { a().Repartition("r", 0).Merge(b()).Count("n") }, sizes{"a": 3, "b": 7}, "a:3 app-n-changelog:7 app-r-repartition:7 b:7"},
		"no store":         {func(a, b func() text) { a().Merge(b()).Repartition("r", 0) }, sizes{"a": 3, "b": 7}, "a:3 app-r-repartition:7 b:7"},

		"missing output":    {func(a, _ func() text) { a().To(topic("b")) }, sizes{"a": 1}, `error: "b" does not exist`},
		"missing input":     {regrouped, nil, `error: "a" does not exist`},
		"keys can't meet":   {func(a, b func() text) { a().Merge(b()).Count("n") }, sizes{"a": 4, "b": 6}, "error: 4 and 6 partitions"},
		"grown under state": {func(a, _ func() text) { a().Count("n") }, sizes{"a": 3, log: 2}, "error: Repartition(name, 2)"},
		"asked otherwise":   {func(a, _ func() text) { a().Repartition("r", 5) }, sizes{"a": 1, "app-r-repartition": 4}, "error: asks for 5"},
	} {
		t.Run(name, func(t *testing.T) {
			l, err := lay(c.build, c.existing)
			expect(t, strings.Trim(fmt.Sprint(l.Partitions)[3:], "[]"), err, c.want)
		})
	}
}

// revise returns the edit from old to a topology, with Next as it would be read back.
func revise(t *testing.T, old plan.Stored, build topology, existing sizes, manual bool) (plan.Edit, error) {
	t.Helper()
	l, err := lay(build, existing)
	if err != nil {
		t.Fatal(err)
	}
	e, refusal := l.Revise(old, manual)
	e.Next.Revision++
	if e.Next, err = plan.Unmarshal(e.Next.Marshal()); err != nil {
		t.Fatal(err)
	}
	return e, refusal
}

func TestEdits(t *testing.T) {
	var (
		readA     = func(a, _ func() text) { a() }
		readB     = func(_, b func() text) { b() }
		apart     = func(a, b func() text) { a(); b() }
		merged    = func(a, b func() text) { a().Merge(b()) }
		counted   = func(a, _ func() text) { a().Count("n") }
		regrouped = func(a, _ func() text) { regroup(a()).Count("n") }
		sunk      = func(a, _ func() text) { a().Into("x", db) }
		bothSunk  = func(a, b func() text) { a().Into("x", db); b().Into("y", db) }
		reduced   = func(a, _ func() text) { a().Reduce("n", func(x, _ string) string { return x }) }
	)
	type history = []topology
	for name, c := range map[string]struct {
		history history
		grown   bool // a has 4 partitions for the last topology, and not 2
		manual  bool // the last topology is assigned by hand
		want    string
	}{
		"a slot for each outside task": {history: history{apart}, want: "app-control/5 a[0 1] b[2 3 4]"},
		"merged inputs share slots":    {history: history{merged}, want: "app-control/3 a[0 1] b[0 1 2]"},
		"inner stages take turns":      {history: history{regrouped}, want: "app-control/2 a[0 1] app-g-n-repartition[0 1]"},
		"a wide inner stage":           {history: history{func(a, _ func() text) { a().Repartition("r", 4) }}, want: "app-control/4 a[0 1] app-r-repartition[0 1 2 3]"},
		"no writes to Kafka":           {history: history{bothSunk}, want: "b/3 a[0 1] b[0 1 2]"},

		"add a store":              {history: history{readA, counted}, want: "app-control/2 a[0 1]"},
		"drop a store":             {history: history{counted, readA}, want: "app-control/2 a[0 1]"},
		"add an input in front":    {history: history{readB, apart}, want: "app-control/5 a[3 4] b[0 1 2]"},
		"drop an input and return": {history: history{apart, readB, apart}, want: "app-control/5 a[0 1] b[2 3 4]"},
		"more partitions":          {history: history{apart, apart}, grown: true, want: "app-control/7 a[0 1 5 6] b[2 3 4]"},
		"split a stage":            {history: history{merged, apart}, want: "app-control/3 a[0 1] b[0 1 2]"},
		"join two stages":          {history: history{apart, merged}, want: "app-control/5 a[0 1] b[0 1 4] moves[b]"},
		"drop a repartition":       {history: history{regrouped, readA}, want: "app-control/2 a[0 1] app-g-n-repartition[0 1] drain[app-g-n-repartition]"},
		"it is drained once":       {history: history{regrouped, readA, counted}, want: "app-control/2 a[0 1] app-g-n-repartition[0 1]"},
		"a wider input is no lead": {history: history{sunk, bothSunk}, want: "a/3 a[0 1] b[0 1 0]"},
		"repartition a store":      {history: history{counted, regrouped}, want: "app-control/2 a[0 1] app-g-n-repartition[0 1] moves[app-n-changelog]"},
		"back under a new lead":    {history: history{func(_, b func() text) { b().Into("y", db) }, sunk, bothSunk}, want: "a/3 a[0 1] b[0 1 0]"},
		"start to write to Kafka":  {history: history{sunk, func(a, b func() text) { sunk(a, b); b() }}, want: "app-control/5 a[0 1] b[2 3 4] moves[a]"},

		"offsets to a database":    {history: history{readA, sunk}, want: "error: kept in kafka"},
		"offsets to Kafka":         {history: history{sunk, func(a, b func() text) { sunk(a, b); a().To(topic("b")) }}, want: "error: kept in db"},
		"offsets move, with a gap": {history: history{readA, readB, sunk}, want: "error: kept in kafka"},
		"another codec":            {history: history{counted, reduced}, want: `error: "app-n-changelog" holds`},
		"another codec, with gap":  {history: history{counted, readA, reduced}, want: `error: "app-n-changelog" holds`},
		"leave the group":          {history: history{readA, readA}, manual: true, want: "error: runs in a group"},
	} {
		t.Run(name, func(t *testing.T) {
			var (
				e        plan.Edit
				err      error
				existing = sizes{"a": 2, "b": 3}
			)
			for i, build := range c.history {
				last := i == len(c.history)-1
				if last && c.grown {
					existing["a"] = 4
				}
				if e, err = revise(t, e.Next, build, existing, last && c.manual); err != nil {
					break
				}
				again, err := revise(t, e.Next, build, existing, false)
				if again.Next.Revision--; err != nil || !reflect.DeepEqual(again, plan.Edit{Next: e.Next}) {
					t.Errorf("a restart changes plan %d from %+v to %+v: %v", i, e.Next, again, err)
				}
			}
			got := fmt.Sprint(e.Next.Control, "/", e.Next.Slots)
			for _, name := range []string{"a", "app-g-n-repartition", "app-r-repartition", "b"} {
				if in, ok := e.Next.Inputs[name]; ok {
					got += fmt.Sprintf(" %s%v", name, in.Slots)
				}
			}
			got += strings.NewReplacer(" moves[]", "", " drain[]", "").Replace(fmt.Sprintf(" moves%v drain%v", e.Moves, e.Drain))
			expect(t, got, err, c.want)
		})
	}
}

func TestUnmarshalRefusesWhatItCannotRead(t *testing.T) {
	for stored, want := range map[string]string{`{"version":99}`: "error: upgrade Penstock", `{"ver`: "error: decode", ``: "error: decode"} {
		_, err := plan.Unmarshal([]byte(stored))
		expect(t, "", err, want)
	}
}

package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/examples/internal/demotest"
	"github.com/penstock-go/penstock/internal/testenv"
)

func TestMain(m *testing.M) { demotest.Main(m, main) }

// ended waits for the example to end by itself, and returns its output and its error.
func ended(t *testing.T, p *testenv.Process) (string, error) {
	t.Helper()
	select {
	case <-p.Exited():
	case <-time.After(demotest.Patience):
		t.Fatal("the example is still running")
	}
	return p.Output(), p.Stop()
}

func TestSample(t *testing.T) {
	t.Parallel()
	want := regexp.MustCompile(`^Joining .*\n(.*orders paused .* waiting on payments\n.*orders resumed\n)+
15900 orders are paid and 4100 are not.*
order-00000 {"amount":5,"paid":5}
.*\n.*
order-00003 {"amount":21,"paid":null}
`)
	if out, err := ended(t, demotest.Start(t)); err != nil || !want.MatchString(out) {
		t.Errorf("the outcome is %v, with output\n%s", err, out)
	}
}

func TestBadFlags(t *testing.T) {
	t.Parallel()
	demotest.Check(t, []demotest.Case{
		{Name: "one input", Args: []string{"-orders", "payments"}, Fails: true, Stderr: "different topics"},
		{Name: "a loop", Args: []string{"-out", "orders"}, Fails: true, Stderr: "different topics"},
		{Name: "negative", Args: []string{"-brokers", testenv.Kafka(t)[0], "-grace", "-1s"}, Fails: true, Stderr: "paid"},
	})
}

// A shop is the topics of one test.
type shop struct {
	*testing.T
	brokers               []string
	orders, payments, out string
	opened                time.Time
}

func newShop(t *testing.T) *shop {
	t.Parallel()
	return shopOn(t, testenv.Kafka(t), 1)
}

func shopOn(t *testing.T, brokers []string, partitions int) *shop {
	name := testenv.Name(t, "shop")
	s := &shop{t, brokers, name + "-orders", name + "-payments", name + "-out", time.Now().Add(-24 * time.Hour)}
	for _, topic := range []string{s.orders, s.payments, s.out} {
		testenv.CreateTopic(t, s.brokers, topic, partitions)
	}
	return s
}

// record returns a record so many minutes after the shop opened. An empty value is null.
func (s *shop) record(topic string, minute int, key, value string) *kgo.Record {
	r := &kgo.Record{Topic: topic, Key: []byte(key), Timestamp: s.opened.Add(time.Duration(minute) * time.Minute)}
	if value != "" {
		r.Value = []byte(value)
	}
	return r
}

func (s *shop) app() string { return s.out + "-app" }

func (s *shop) start(flags ...string) *testenv.Process { return s.startIn(s.TempDir(), flags...) }

func (s *shop) startIn(stateDir string, flags ...string) *testenv.Process {
	return demotest.Start(s.T, append(flags, "-brokers", strings.Join(s.brokers, ","), "-app", s.app(), "-state-dir", stateDir,
		"-orders", s.orders, "-payments", s.payments, "-out", s.out)...)
}

func (s *shop) trade() {
	order := func(minute int, key, value string) *kgo.Record { return s.record(s.orders, minute, key, value) }
	pay := func(minute int, key, value string) *kgo.Record { return s.record(s.payments, minute, key, value) }
	testenv.Produce(s, s.brokers,
		order(0, "edge", `{"amount":5}`), order(1, "slow", `{"amount":6}`), pay(10, "edge", `{"amount":5}`), pay(12, "slow", `{"amount":6}`),
		pay(20, "free", `{"amount":0}`), order(21, "free", `{"amount":0,"note":"x"}`),
		order(30, "twice", `{"amount":7}`), pay(31, "twice", `{"amount":3}`), pay(32, "twice", `{"amount":4}`),
		order(40, "void", `{"amount":8}`), pay(41, "void", `{"amount":8}`), order(42, "void", ""), pay(43, "void", `{"amount":1}`),
		pay(50, "bounced", `{"amount":9}`), pay(51, "bounced", ""), order(52, "bounced", `{"amount":9}`),
		pay(60, "stray", `{"amount":1}`), order(90, "open", `{"amount":1}`))
}

func TestIntoATopic(t *testing.T) {
	for name, c := range map[string]struct {
		flags []string
		slow  string
	}{"by default": {nil, "null"}, "wider": {[]string{"-window", "11m", "-grace", "0s"}, "6"}} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			s.trade()
			p := s.start(c.flags...)
			want := []string{
				`edge {"amount":5,"paid":5}`, `slow {"amount":6,"paid":` + c.slow + `}`, `free {"amount":0,"paid":0}`,
				`twice {"amount":7,"paid":3}`, `twice {"amount":7,"paid":4}`, `void {"amount":8,"paid":8}`, `void `, `bounced {"amount":9,"paid":null}`,
			}
			testenv.Eventually(t, demotest.Patience, "the results", func() bool { return len(testenv.ReadCommitted(t, s.brokers, s.out)) >= len(want) })
			err := p.Stop()
			var got []string
			for _, r := range testenv.ReadCommitted(t, s.brokers, s.out) {
				got = append(got, fmt.Sprintf("%s %s", r.Key, r.Value))
			}
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("the outcome is %v, with results\n%q, want\n%q", err, got, want)
			}
		})
	}
}

func TestIntoPostgres(t *testing.T) {
	s, db := newShop(t), testenv.Postgres(t)
	s.trade()
	p := s.start("-postgres", db)
	demotest.AwaitSQL(t, db, "SELECT string_agg(s::text, ' ' ORDER BY order_id) FROM settlements s", "(bounced,9,) (edge,5,5) (free,0,0) (slow,6,) (twice,7,4)")
	if err := p.Stop(); err != nil {
		t.Error(err)
	}
	if n := len(testenv.ReadCommitted(t, s.brokers, s.out)); n > 0 {
		t.Errorf("topic -out has %d records too", n)
	}
}

func TestValueWithoutAnAmountStopsIt(t *testing.T) {
	s := newShop(t)
	testenv.Produce(t, s.brokers, s.record(s.orders, 0, "a", `{"amount":5}`), s.record(s.payments, 1, "a", `{"sum":5}`))
	out, err := ended(t, s.start())
	if err == nil || !strings.Contains(out, s.payments) || !strings.Contains(out, "offset 0") || !strings.Contains(out, "has no amount") {
		t.Errorf("the outcome is %v, with output\n%s", err, out)
	}
}

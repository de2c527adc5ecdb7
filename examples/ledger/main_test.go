package main

import (
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/examples/internal/demotest"
	"github.com/penstock-go/penstock/internal/testenv"
)

func TestMain(m *testing.M) { demotest.Main(m, main) }

func TestSampleOnAThrowawayServer(t *testing.T) {
	t.Parallel()
	testenv.Postgres(t) // a sign that PostgreSQL is installed
	demotest.Case{Stdout: "alice 430\nbob 100\ncarol 75\n"}.Check(t)
}

func TestBadRecordStopsTheLedger(t *testing.T) {
	t.Parallel()
	demotest.Case{Args: []string{"-postgres", testenv.Postgres(t), "-"}, Stdin: `a {"id":"t1"}`, Fails: true,
		Stderr: "offset 0: Process check: the transfer has no amount\nthe line is: a {\"id\":\"t1\"}"}.Check(t)
}

func TestBadRecordsAreSetAside(t *testing.T) {
	t.Parallel()
	db, brokers, in := testenv.Postgres(t), testenv.Kafka(t), testenv.Name(t, "transfers")
	testenv.CreateTopic(t, brokers, in, 1)
	var records []*kgo.Record
	var bad []string
	add := func(isBad bool, key []byte, values ...string) {
		for _, value := range values {
			if isBad {
				bad = append(bad, fmt.Sprint(len(records)))
			}
			records = append(records, &kgo.Record{Topic: in, Key: key, Value: []byte(value)})
		}
	}
	a, b := []byte("a"), []byte("b")
	add(false, a, `{"id":"t1","amount":5}`, `{"id":"zero","amount":0,"note":"x"}`)
	add(true, a, `{"id":"x"}`, `{"amount":1}`, `{"id":"x","amount":null}`, `{"id":null,"amount":1}`, `{"id":"x","amount":1.5}`, `{"id":"x","amount":"1"}`,
		`{"id":"x","amount":9223372036854775808}`, `{"id":"\u0000","amount":1}`, `null`, `{`, ``, `tombstone`)
	records[len(records)-1].Value = nil
	for _, key := range [][]byte{nil, {}, {0xff}} {
		add(true, key, `{"id":"x","amount":1}`)
	}
	add(false, b, `{"id":"most","amount":9223372036854775807}`)
	add(true, b, `{"id":"over","amount":1}`)
	add(false, b, `{"id":"back","amount":-7}`)
	testenv.Produce(t, brokers, records...)

	p := demotest.Start(t, "-brokers", strings.Join(brokers, ","), "-app", in, "-in", in, "-state-dir", t.TempDir(), "-postgres", db, "-dead-letters")
	await := func(entries, balances string) {
		t.Helper()
		demotest.AwaitSQL(t, db, "SELECT string_agg(record_offset::text, ' ' ORDER BY record_offset) FROM penstock_dead_letters", strings.Join(bad, " "))
		demotest.AwaitSQL(t, db, "SELECT string_agg(id, ' ' ORDER BY id) FROM entries", entries)
		demotest.AwaitSQL(t, db, "SELECT string_agg(balance::text, ' ' ORDER BY account) FROM balances", balances)
	}
	await("back most t1 zero", "5 9223372036854775800")

	// The sum of these two hides the overflow.
	done := len(records)
	add(true, b, `{"id":"up","amount":8}`)
	add(false, b, `{"id":"down","amount":-800}`)
	testenv.Produce(t, brokers, records[done:]...)
	await("back down most t1 zero", "5 9223372036854775000")
	if err := p.Stop(); err != nil {
		t.Fatal(err)
	}
}

func TestSeveralStartAtOnce(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	var all sync.WaitGroup
	for range 5 {
		all.Go(func() { demotest.Case{Args: []string{"-postgres", db, "-"}}.Check(t) })
	}
	all.Wait()
}

func TestPasswordIsNeverPrinted(t *testing.T) {
	t.Parallel()
	u, err := url.Parse(testenv.Postgres(t))
	if err != nil {
		t.Fatal(err)
	}
	with := func(password, query string) string {
		return "postgres://nobody:" + password + "@" + u.Host + "/none?" + query
	}
	demotest.Check(t, []demotest.Case{
		{Name: "refused", Args: []string{"-postgres", with(demotest.Secret, "")}, Fails: true, Stderr: "set up the database"},
		{Name: "malformed", Args: []string{"-postgres", with("%zz"+demotest.Secret, "")}, Fails: true, Stderr: "-postgres is not valid"},
		{Name: "in the query", Args: []string{"-postgres", with("", "sslmode=x&password="+demotest.Secret)}, Fails: true, Stderr: "-postgres is not valid"},
		{Name: "as a file", Args: []string{"-postgres", u.String(), with(demotest.Secret, "")}, Fails: true, Stderr: "no such file"},
	})
}

package query_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/internal/testenv/kafkaproxy"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

// The faults of an EndTxn request.
const (
	lostRequest = iota + 1 // the transaction is aborted
	lostAnswer             // it commits, and the app can't know
)

// Each attempt at a record stores and emits a value that no other has, so the
// committed output tells which of the values that queries saw were real.
func TestNoAbortedValueIsSeen(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.RealKafka(t), 2)
	var attempts, fault atomic.Int64
	values := store.New("values", serde.String, serde.String)
	topology := stream.NewTopology()
	process(topology.From(topic(s.in)), func(c *scope, r row) error {
		v := fmt.Sprint(r.Value, "/", attempts.Add(1))
		values.Put(c, r.Key, v)
		c.Emit(v)
		return nil
	}, values).To(topic(s.out))

	var (
		app  atomic.Pointer[stream.App]
		seen sync.Map
	)
	see := func(_, v string) error {
		seen.Store(v, true)
		return nil
	}
	end := func(_ context.Context, r kafkaproxy.Request, send kafkaproxy.Send) []byte {
		if r.Key() != kmsg.EndTxn {
			return send(r)
		}
		kind := fault.Swap(0)
		if kind == 0 {
			return send(r)
		}
		// All of the epoch is in the log now, and in the task's cache.
		rows, _ := scan(app.Load(), values, nil, nil)
		for _, pair := range rows {
			k, v, _ := strings.Cut(pair, "=")
			_ = see(k, v)
		}
		if kind == lostAnswer {
			send(r)
		}
		return nil
	}
	running, stop := s.start(t.Context(), topology, stream.Config{Partitions: []int32{0, 1}, Client: []kgo.Opt{kgo.Dialer(kafkaproxy.Dialer(end))}})
	app.Store(running)
	defer func() {
		if t.Failed() {
			rows, err := scan(running, values, nil, nil)
			t.Logf("the tasks are %+v, with rows %q, %v", running.Status(), rows, err)
		}
	}()
	s.await(running, values, keys, absent)
	stopWatching := s.watch(running, values, see)
	const rounds = 6
	for round := range rounds {
		fault.Store(lostRequest + int64(round%2))
		s.feed(fmt.Sprint(round))
		for _, k := range keys {
			testenv.Eventually(t, patience, "the round to commit", func() bool {
				v, err := get(running, values, k)
				return err == nil && see(k, v) == nil && strings.HasPrefix(v, fmt.Sprint(round, "/"))
			})
		}
		if fault.Load() != 0 {
			t.Fatal("a round committed with no fault")
		}
	}
	stop()
	stopWatching()

	committed := map[any]bool{absent: true}
	testenv.Eventually(t, patience, "the whole output", func() bool {
		for _, r := range testenv.ReadCommitted(t, s.brokers, s.out) {
			committed[string(r.Value)] = true
		}
		return len(committed) > rounds*len(keys)
	})
	for v := range seen.Range {
		if !committed[v] {
			t.Errorf("a query returned %q, which was aborted", v)
		}
	}
	if aborted := int(attempts.Load()) - rounds*len(keys); len(committed) != rounds*len(keys)+1 || aborted < rounds/2 {
		t.Errorf("%d values were committed, and %d aborted", len(committed)-1, aborted)
	}
}

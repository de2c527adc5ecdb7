package query_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-go/penstock/checkpoint/pebblesink"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/internal/testenv/kafkaproxy"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

// awaitOwners waits until each key is answered by one of the instances, all others
// name that one, and each has some.
func (s *site) awaitOwners(d texts, want string, apps map[string]*stream.App) (owned map[string][]string) {
	s.Helper()
	testenv.Eventually(s, patience, "the instances to agree on the owners", func() bool {
		owned = map[string][]string{}
		for _, k := range keys {
			var named []string
			for address, app := range apps {
				v, err := get(app, d, k)
				at, _ := app.Locate(s.Context(), d, k)
				if elsewhere, ok := notHere(err); ok && elsewhere.Owner == at.Owner && elsewhere.Partition == at.Partition && !at.Here {
					named = append(named, at.Owner)
				} else if v == want && at.Here && at.Owner == address {
					named, owned[address] = append(named, address), append(owned[address], k)
				} else {
					return false
				}
			}
			if len(slices.Compact(named)) != 1 || !slices.Contains(owned[named[0]], k) {
				return false
			}
		}
		for _, app := range apps {
			if peers, _ := app.Peers(s.Context()); len(peers) != len(apps) || slices.ContainsFunc(peers, func(p string) bool { return apps[p] == nil }) {
				return false
			}
		}
		return len(owned) == len(apps)
	})
	return owned
}

func TestEveryInstanceKnowsTheOwner(t *testing.T) {
	t.Parallel()
	classic := stream.Group{HeartbeatInterval: 100 * time.Millisecond}
	for name, configs := range map[string][2]stream.Config{
		"classic":  {{Group: classic}, {Group: classic}},
		"KIP-848":  {{Group: stream.Group{Assignors: []stream.Assignor{stream.BrokerUniform}}}, {Group: stream.Group{Assignors: []stream.Assignor{stream.BrokerUniform}}}},
		"by hand":  {{Partitions: []int32{0, 1}}, {Partitions: []int32{1}}},
		"database": {{Group: classic}, {Group: classic}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name == "KIP-848" {
				testenv.NeedKafka4(t, name)
			}
			s := newSite(t, testenv.Kafka(t), 2)
			topology := stream.NewTopology()
			var totals stream.Table[string, string]
			if input := topology.From(topic(s.in)); name == "database" {
				totals = input.Reduce("totals", concat, store.Local())
				totals.Into("rows", pebblesink.Batch(sinkDB(t), func(*pebble.Batch, []row) error { return nil }))
			} else {
				totals = input.Reduce("totals", concat)
			}
			d := totals.Store()
			configs[0].Advertise, configs[1].Advertise = "one:80", "two:80"
			s.feed("x")
			s.feed("y")
			one, stopOne := s.start(t.Context(), topology, configs[0])
			s.awaitOwners(d, "xy", map[string]*stream.App{"one:80": one})
			s.watch(one, d, oneOf("xy", "xyz"))

			if name == "by hand" {
				must(t, one.Assign(t.Context(), 0))
			}
			two, _ := s.start(t.Context(), topology, configs[1])
			s.watch(two, d, oneOf("xy", "xyz"))
			s.feed("z")
			apps := map[string]*stream.App{"one:80": one, "two:80": two}
			s.awaitOwners(d, "xyz", apps)
			testenv.Eventually(t, patience, "a scan of each partition at its owner to give all rows", func() bool {
				var all []string
				locations, _ := two.Locations(t.Context(), d)
				for _, at := range locations {
					if app := apps[at.Owner]; app != nil {
						rows, _ := scan(app, d, nil, nil, stream.InPartition(at.Partition))
						all = append(all, rows...)
					}
				}
				slices.Sort(all)
				return slices.EqualFunc(all, keys, func(row, k string) bool { return row == k+"=xyz" })
			})

			if stopOne(); name == "by hand" {
				must(t, two.Assign(t.Context(), 0, 1))
			}
			s.awaitOwners(d, "xyz", map[string]*stream.App{"two:80": two})
			_, err := get(one, d, "a")
			wantError(t, err, "not running")
		})
	}
}

// The former owner is still a member, so the group would take its offsets.
func TestAFormerOwnerMirrorsNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Kafka(t), 2)
	topology := stream.NewTopology()
	totals := topology.From(topic(s.in)).Reduce("totals", concat, store.Local())
	totals.Into("rows", pebblesink.Batch(sinkDB(t), func(*pebble.Batch, []row) error { return nil }))
	var heard atomic.Bool
	astray := kafkaproxy.Dialer(func(_ context.Context, r kafkaproxy.Request, send kafkaproxy.Send) []byte {
		if r.Key() == kmsg.OffsetCommit && !heard.Load() { // to a group that refuses it
			r = bytes.ReplaceAll(r, []byte(s.app), bytes.ToUpper([]byte(s.app)))
		}
		return send(r)
	})
	s.feed("x")
	group := stream.Group{HeartbeatInterval: 100 * time.Millisecond}
	one, _ := s.start(t.Context(), topology, stream.Config{Advertise: "one:80", Group: group, Client: []kgo.Opt{kgo.Dialer(astray)}})
	s.await(one, totals.Store(), keys, "x")
	two, _ := s.start(t.Context(), topology, stream.Config{Advertise: "two:80", Group: group})
	testenv.Eventually(t, patience, "the new owner's mirror", func() bool {
		peers, _ := one.Peers(t.Context())
		return slices.Contains(peers, "two:80")
	})
	heard.Store(true)
	s.awaitOwners(totals.Store(), "x", map[string]*stream.App{"one:80": one, "two:80": two})
}

func sinkDB(t *testing.T) *pebblesink.DB {
	db, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem()})
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return pebblesink.New(db, []byte("penstock/"))
}

func TestALocalStoreIsNotServedDuringItsReplay(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Kafka(t), 1)
	var (
		totals = store.New("totals", serde.String, serde.String, store.Local())
		gate   sync.RWMutex
		last   = make(chan struct{}, len(keys)*2)
	)
	topology := stream.NewTopology()
	process(topology.From(topic(s.in)), func(c *scope, r row) error {
		if r.Value == "y" {
			last <- struct{}{}
			gate.RLock()
			defer gate.RUnlock()
		}
		total, _ := totals.Get(c, r.Key)
		totals.Put(c, r.Key, total+r.Value)
		return nil
	}, totals)
	s.feed("x")
	s.feed("y")
	app, stop := s.start(t.Context(), topology, stream.Config{Partitions: []int32{0}})
	s.await(app, totals, keys, "xy")
	stop()
	for len(last) > 0 {
		<-last
	}

	gate.Lock()
	app, _ = s.start(t.Context(), topology, stream.Config{Partitions: []int32{0}, Advertise: "here"})
	testenv.Eventually(t, patience, "the replay to be half done", func() bool { return len(last) > 0 })
	v, err1 := get(app, totals, "a")
	_, err2 := scan(app, totals, nil, nil)
	for _, err := range []error{err1, err2} {
		if elsewhere, ok := notHere(err); !ok || elsewhere.Owner != "" {
			t.Errorf("half way through the replay a query gave %q, %v", v, err)
		}
	}
	s.watch(app, totals, oneOf("xy"))
	gate.Unlock()
	s.await(app, totals, keys, "xy")
}

func TestAStandbyAnswersWithinTheLag(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Kafka(t), 2)
	topology := stream.NewTopology()
	input := topology.From(topic(s.in))
	totals, expiring := input.Reduce("totals", concat).Store(), input.Table("expiring", store.TTL(time.Hour)).Store()
	s.feed("x")
	apps := map[string]*stream.App{}
	for i := range 2 {
		address := fmt.Sprint("host-", i)
		apps[address], _ = s.start(t.Context(), topology, stream.Config{Advertise: address, Standbys: 1, Group: stream.Group{HeartbeatInterval: 100 * time.Millisecond}})
	}
	others := s.awaitOwners(totals, "x", apps)["host-1"]
	app := apps["host-0"]
	s.await(app, totals, others, "x", stream.AcceptLag(patience)) // within that lag it may at first have nothing
	s.watch(app, totals, oneOf("x", "xy"), stream.AcceptLag(patience))

	// What was committed longer ago than the lag is never missing.
	s.feed("y")
	s.await(apps["host-1"], totals, others, "xy")
	committed := time.Now()
	testenv.Eventually(t, patience, "the standby to be that current", func() bool {
		v, err := get(app, totals, others[0], stream.AcceptLag(time.Since(committed)/2))
		if err == nil && v != "xy" {
			t.Fatalf("the standby gave %q", v)
		}
		return err == nil
	})
	_, err1 := get(app, totals, others[0], stream.AcceptLag(time.Nanosecond))
	_, err2 := get(app, expiring, others[0], stream.AcceptLag(patience))
	for _, err := range []error{err1, err2} {
		if _, ok := notHere(err); !ok {
			t.Errorf("a query that only the owner can answer gave %v", err)
		}
	}
}

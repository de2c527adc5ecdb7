package query_test

import (
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/stream"
)

func TestACutOffOwnerStopsAnswering(t *testing.T) {
	t.Parallel()
	for _, assignor := range []stream.Assignor{stream.WarmSticky, stream.BrokerUniform} {
		t.Run(string(assignor), func(t *testing.T) {
			t.Parallel()
			if assignor == stream.BrokerUniform {
				testenv.NeedKafka4(t, "KIP-848")
			}
			s := newSite(t, testenv.RealKafka(t), 1)
			topology := stream.NewTopology()
			totals := topology.From(topic(s.in)).Reduce("totals", concat).Store()
			var gate sync.RWMutex
			group := stream.Group{Assignors: []stream.Assignor{assignor}, SessionTimeout: 2 * time.Second, HeartbeatInterval: 500 * time.Millisecond}
			s.feed("x")
			cable := &testenv.Cable{Tap: func(kmsg.Key) bool { testenv.Pass(&gate); return true }}
			app, _ := s.start(t.Context(), topology, stream.Config{Group: group, Client: []kgo.Opt{kgo.Dialer(cable.Dial)}})
			s.await(app, totals, keys, "x")
			time.Sleep(group.SessionTimeout + group.HeartbeatInterval) // from here on only heartbeats keep it answering
			s.await(app, totals, keys, "x")

			gate.Lock()
			thaw := sync.OnceFunc(gate.Unlock)
			defer thaw()
			testenv.Eventually(t, patience, "the owner to stop answering", func() bool {
				_, err := get(app, totals, "a")
				_, elsewhere := notHere(err)
				return elsewhere
			})
			thaw()
			s.feed("y")
			s.await(app, totals, keys, "xy")
		})
	}
}

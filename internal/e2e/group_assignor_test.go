package e2e

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/stream"
)

// Java's range assignor would split these 4 and 2.
func TestEachAssignorSplitsTwoInputsEvenly(t *testing.T) {
	t.Parallel()
	for _, want := range []stream.Membership{
		{Protocol: "classic", Assignor: stream.Range, Eager: true},
		{Protocol: "classic", Assignor: stream.RoundRobin, Eager: true},
		{Protocol: "classic", Assignor: stream.Sticky, Eager: true},
		{Protocol: "classic", Assignor: stream.CooperativeSticky},
		{Protocol: "consumer", Assignor: stream.BrokerUniform},
		{Protocol: "consumer", Assignor: stream.BrokerRange},
	} {
		t.Run(string(want.Assignor), func(t *testing.T) {
			if want.Protocol == "consumer" {
				testenv.NeedKafka4(t, "KIP-848")
			}
			r := newRig(t, 3)
			topology := r.through()
			topology.From(text(r.secondInput(3))).To(text(r.out))
			a := r.start(topology, offering(want.Assignor))
			a.settled(6)
			b := r.start(topology, offering(want.Assignor))
			b.settled(3)
			a.settled(3)
			a.uses(want)
			b.uses(want)
			b.stop()
			if m := b.Membership(); m != (stream.Membership{Generation: -1}) {
				t.Errorf("after it has stopped, the membership is %+v", m)
			}
		})
	}
}

// uses waits until the instance is a member in the way that want describes.
func (i *instance) uses(want stream.Membership) {
	i.rig.Helper()
	testenv.Eventually(i.rig, patience, "a member that uses "+string(want.Assignor), func() bool {
		m := i.Membership()
		want.MemberID, want.Generation = m.MemberID, m.Generation
		return m == want && m.MemberID != "" && m.Generation > 0
	})
}

func TestMembershipShowsWhatTheGroupChose(t *testing.T) {
	r := newRig(t, 2)
	old := r.start(r.through(), offering(stream.Range))
	old.settled(2)
	both := r.start(r.through(), offering(stream.CooperativeSticky, stream.Range))
	both.uses(stream.Membership{Protocol: "classic", Assignor: stream.Range, Eager: true})
	old.stop()
	both.uses(stream.Membership{Protocol: "classic", Assignor: stream.CooperativeSticky, Eager: true})
}

// The rebalance can't end while the task that moves is in OnRevoked.
func TestUnmovedTaskCommitsDuringARebalance(t *testing.T) {
	underBothProtocols(t, func(t *testing.T, protocol option) {
		r := newRig(t, 2)
		topology, revoking := r.through(tally), r.newSnag()
		var opened, moving atomic.Int32
		first := r.start(topology, protocol, func(c *stream.Config) {
			c.StopTimeout = never
			c.Listener.OnAssigned = func(context.Context, stream.Assignment) error { opened.Add(1); return nil }
			c.Listener.OnRevoked = func(_ context.Context, a stream.Assignment) error {
				moving.Store(a.Task.Partition)
				revoking.meet()
				return nil
			}
		})
		first.settled(2)
		revoking.set.Store(true)
		second := r.start(topology, protocol)
		r.receive(revoking.hit, "a task to be revoked")

		r.feed(40)
		if slices.ContainsFunc(r.await(r.out, 1), func(record *kgo.Record) bool { return record.Partition == moving.Load() }) {
			t.Error("the task that moves has output while it has no owner")
		}
		revoking.release()
		second.settled(1)
		r.exact()
		if n := opened.Load(); n != 2 {
			t.Errorf("the first instance was assigned %d tasks, want its first 2 only", n)
		}
	})
}

// The heartbeats vanish on the way, so nothing but their silence tells the client.
func TestTwoDroppedHeartbeatsCauseNoRebalance(t *testing.T) {
	underBothProtocols(t, func(t *testing.T, protocol option) {
		r := newRig(t, 1)
		var beats pulse
		var toDrop atomic.Int32
		i := r.start(r.through(), protocol, sessionOf(6*time.Second), beats.use,
			tapping(func(key kmsg.Key) bool { return !isHeartbeat(key) || toDrop.Add(-1) < 0 }))
		i.settled(1)
		was := r.inStep(i)
		i.undisturbed(&beats, was, "nothing")
		toDrop.Store(2)
		i.undisturbed(&beats, was, "dropping two heartbeats")
		if toDrop.Load() > 0 {
			t.Error("the heartbeats were not dropped")
		}
	})
}

func TestBrokerAssignorIsNeverASilentFallback(t *testing.T) {
	t.Parallel()
	refusing := func(t *testing.T, refusal *kerr.Error) *kfake.Cluster {
		cluster := embedded(t)
		cluster.ControlKey(kmsg.ConsumerGroupHeartbeat.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
			cluster.KeepControl()
			resp := req.ResponseKind().(*kmsg.ConsumerGroupHeartbeatResponse)
			resp.ErrorCode = refusal.Code
			return resp, nil, true
		})
		return cluster
	}
	for name, c := range map[string]struct {
		cluster func(*testing.T) *kfake.Cluster
		want    string
	}{
		"too old":          {func(t *testing.T) *kfake.Cluster { return embedded(t, kfake.MaxVersions(kversion.V3_9_0())) }, "upgrade them to Kafka 4.0"},
		"turned off":       {func(t *testing.T) *kfake.Cluster { return refusing(t, kerr.UnsupportedVersion) }, "have it turned off"},
		"no such assignor": {func(t *testing.T) *kfake.Cluster { return refusing(t, kerr.UnsupportedAssignor) }, "group.consumer.assignors"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rigOn(t, c.cluster(t).ListenAddrs(), 1)
			r.start(r.through(), func(c *stream.Config) { c.Group = stream.Group{Assignors: []stream.Assignor{stream.BrokerUniform}} }).fails(c.want)
		})
	}
}

func TestGroupTimeoutsThatTheBrokerRefuses(t *testing.T) {
	underBothProtocols(t, func(t *testing.T, protocol option) {
		t.Parallel()
		r := rigOn(t, testenv.RealKafka(t), 1)
		r.start(r.through(), protocol, sessionOf(200*time.Millisecond)).fails("session timeout", "within")
	})
}

func TestIncompatibleAssignorsAreAnError(t *testing.T) {
	r := newRig(t, 2)
	var beats pulse
	first := r.start(r.through(), offering(stream.Range), beats.use)
	first.settled(2)
	was := r.inStep(first)
	r.start(r.through()).fails(`use none of ["cooperative-sticky"]`, "both their assignor and the new one listed")
	first.undisturbed(&beats, was, "the refused member")
}

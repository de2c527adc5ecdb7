package e2e

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/stream"
)

// onlySessionsExpire leaves a dead instance's transaction open for good, unless another aborts it.
func onlySessionsExpire(c *stream.Config) {
	c.Group.SessionTimeout, c.TransactionTimeout = 2*time.Second, never
}

func TestSurvivorAbortsTheTransactionOfTheDead(t *testing.T) {
	underBothProtocols(t, func(t *testing.T, protocol option) {
		r := newRig(t, 2)
		topology := r.through(tally)
		victim := r.startDoomed(topology, protocol, onlySessionsExpire)
		victim.settled(2)
		r.start(topology, protocol, onlySessionsExpire).settled(1)
		victim.settled(1)
		victim.kill()
		r.exact()
	})
}

// The newcomer can't so much as read the plan, which is behind the transaction.
func TestNewcomerAbortsTheTransactionOfTheDead(t *testing.T) {
	underBothProtocols(t, func(t *testing.T, protocol option) {
		r := newRig(t, 1)
		victim := r.startDoomed(r.through(tally), protocol, onlySessionsExpire)
		victim.settled(1)
		victim.kill()
		r.start(r.through(tally), protocol, onlySessionsExpire)
		r.exact()
	})
}

func TestSearchForTheTransactionOfTheDeadIsRetried(t *testing.T) {
	t.Parallel()
	cluster := embedded(t)
	r := rigOn(t, cluster.ListenAddrs(), 2)
	victim := r.startDoomed(r.through(tally), onlySessionsExpire)
	victim.settled(2)
	survivor := r.start(r.through(tally), onlySessionsExpire)
	survivor.settled(1)
	victim.settled(1)
	var refused atomic.Int32
	cluster.ControlKey(kmsg.ListTransactions.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		resp := req.ResponseKind().(*kmsg.ListTransactionsResponse)
		resp.ErrorCode = kerr.UnknownServerError.Code
		return resp, nil, refused.Add(1) <= 3
	})
	victim.kill()
	r.exact()
}

func TestRestartAfterAKillWaitsForNoTimeout(t *testing.T) {
	underBothProtocols(t, func(t *testing.T, protocol option) {
		r := newRig(t, 2)
		topology := r.through(tally)
		victim := r.startDoomed(topology, protocol, noTimeouts)
		victim.settled(2)
		r.start(topology, protocol, noTimeouts).settled(1)
		victim.settled(1)
		r.startUnder(on(victim.kill()), topology, protocol, noTimeouts).settled(1)
		r.exact()
	})
}

// A member that stops while it waits to join would be given tasks, and hold them
// for a whole session.
func TestMemberLeavesARebalanceThatIsHeldUp(t *testing.T) {
	r := newRig(t, 2)
	joining := r.newSnag()
	slow := r.start(r.through(tally), noTimeouts, joining.before(kmsg.JoinGroup))
	slow.settled(2)
	joining.set.Store(true)
	leaver := r.start(r.through(tally), noTimeouts)
	r.receive(joining.hit, "a rebalance")
	leaver.stop()
	joining.release()
	testenv.Eventually(t, patience, "a group of one", func() bool {
		groups, err := r.admin.DescribeGroups(t.Context(), r.app)
		return err == nil && groups[r.app].State == "Stable" && len(groups[r.app].Members) == 1
	})
	r.feed(40)
	r.exact()
}

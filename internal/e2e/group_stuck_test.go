package e2e

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/stream"
)

func TestStuckTaskIsNamedAndMoves(t *testing.T) {
	underBothProtocols(t, func(t *testing.T, protocol option) {
		t.Parallel()
		t.Run("dynamic", func(t *testing.T) { stuckTask(newRig(t, 1), protocol, static("")) })
		t.Run("static", func(t *testing.T) { stuckTask(newRig(t, 1), protocol, static("stuck")) })
	})
}

func stuckTask(r *rig, protocol, identity option) {
	stuck, ended := r.newSnag(), make(chan struct{})
	topology := r.through(visit(func(value string) error {
		if value == "3" {
			stuck.meet()
		}
		return nil
	}), tally)
	victim := r.start(topology, protocol, identity, noTimeouts, func(c *stream.Config) {
		c.ProcessingLimit = 2 * time.Second
		c.Listener.OnLost = func(context.Context, stream.Assignment) { close(ended) }
	})
	stuck.set.Store(true)
	r.feed(60)
	r.receive(stuck.hit, "the record")
	successor := r.start(topology, protocol, noTimeouts)

	victim.fails("stuck in user code for 2s", "Config.ProcessingLimit")
	want := processor.Position{Topic: r.in, Offset: 40}
	if named, ok := errors.AsType[*processor.Error](victim.err); !ok || named.Position != want {
		r.Errorf("Run returned %v, want an error that names %v", victim.err, want)
	}
	successor.settled(1)
	r.exact()

	// The code returns to a closed database, with results that the successor has committed too.
	stuck.release()
	r.receive(ended, "the stuck task to end")
	r.feed(20)
	r.exact()
}

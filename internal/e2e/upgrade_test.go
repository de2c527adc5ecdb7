package e2e

import (
	"testing"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/stream"
)

func TestTwoVersionsRunSideBySide(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(*rig) (next *stream.Topology, done func()){
		"a store is added": func(r *rig) (*stream.Topology, func()) {
			return r.through(tally, func(s pairs) pairs { s.Count("seen"); return s }), func() { r.await(r.app+"-seen-changelog", 20) }
		},
		"an input is added": func(r *rig) (*stream.Topology, func()) {
			other, next := r.secondInput(2), r.through(tally)
			testenv.CreateTopic(r, r.brokers, "copy-"+r.app, 1)
			next.From(text(other)).To(text("copy-" + r.app))
			r.send(stamped(other, 0, "a", "x"), stamped(other, 0, "d", "x"))
			return next, func() {
				if n := len(r.await("copy-"+r.app, 2)); n != 2 {
					r.Errorf("the new input's 2 records gave %d", n)
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 2)
			next, done := edit(r)
			together := func(a, b *instance) {
				testenv.Eventually(t, patience, "both versions to have a task", func() bool {
					r.feed(20)
					r.exact()
					return len(a.Status()) > 0 && len(b.Status()) > 0
				})
				r.feed(40)
				r.exact()
			}
			old := r.start(r.through(tally))
			old.settled(2)
			upgraded := r.start(next)
			together(old, upgraded)

			// An instance that is yet to be upgraded may restart, and store its own plan again.
			old.stop()
			old = r.start(r.through(tally))
			r.inStep(old, upgraded)
			r.feed(40)
			old.stop()
			r.feed(40)
			r.exact()
			done()
			upgraded.stop()
			r.exact()
		})
	}
}

// An old task and a new one would each write the store's changelog, and neither fence the other.
func TestStoreMovesBehindARepartitionOnlyOnceTheOldVersionHasStopped(t *testing.T) {
	r := newRig(t, 2)
	r.feed(40)
	old := r.start(r.through(tally))
	r.exact()
	r.start(r.through(shuffle, tally)).fails(r.changelog(), "stop every instance")
	r.feed(40)
	r.exact()
	old.stop()
	r.round(r.through(shuffle, tally), 40)
}

package e2edb

import (
	"strings"
	"testing"

	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

func TestSeekIsCommittedInTheDatabase(t *testing.T) {
	eachPlace(t, func(t *testing.T, a *app, p place) {
		a.send("a=1", "b=2", "c=3")
		app, stop := a.start(into(p))
		p.await(t, "a=1", "b=2", "c=3")
		must(t, app.Pause())
		must(t, app.Seek(t.Context(), stream.Seek{Topic: a.in, To: stream.AtOffset(2)}))
		stop()
		a.awaitMirror(2)
		a.run(into(p), p, "a=1", "b=2", "c=3", "c=3")
	})
}

func TestLocalStoreRefusesASeek(t *testing.T) {
	eachPlace(t, func(t *testing.T, a *app, p place) {
		a.send("a=1", "a=2")
		app, _ := a.start(func(in texts) { into(p)(concat(in, store.Local())) })
		p.await(t, "a=1", "a=12")
		if err := app.Seek(t.Context(), stream.Seek{Topic: a.in, Reapply: true}); err == nil || !strings.Contains(err.Error(), "would not repeat a seek") {
			t.Errorf("Seek returned %v", err)
		}
	})
}

// The end of the log is no longer where the app first began.
func TestRebuildStartsWhereLatestOnceWas(t *testing.T) {
	t.Parallel()
	a, p := newApp(t, 1), inPebble(t)
	a.Start = stream.Latest
	a.send("a=1")
	sums := func(p place) topology { return func(in texts) { into(p)(concat(in, store.Local())) } }
	_, stop := a.start(sums(p))
	a.awaitMirror(1)
	a.send("a=2")
	p.await(t, "a=2")
	stop()

	a.StateDir = t.TempDir()
	a.send("a=3")
	a.run(sums(p), p, "a=2", "a=23")
	empty := inPebble(t)
	a.run(sums(empty), empty, "a=2", "a=23")
}

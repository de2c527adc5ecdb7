package operator

import (
	"testing"

	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/task"
)

// testAgenda returns an agenda, and the times of the wakes that it has done.
func testAgenda(t *testing.T) (a *agenda, woken *[]int64) {
	t.Helper()
	woken = new([]int64)
	_, err := task.New(task.Config{Attach: func(in *task.Task) {
		a = newAgenda(in, cache.NewAgendaSpec("test", true), in.WallClock(), wallWakes, func(due int64, _ []byte) error {
			*woken = append(*woken, due)
			return nil
		})
	}})
	if err != nil {
		t.Fatal(err)
	}
	return a, woken
}

func runUntil(t *testing.T, a *agenda, now int64) {
	t.Helper()
	for a.Next <= now {
		if err := a.step(); err != nil {
			t.Fatal(err)
		}
	}
	if a.openBytes > maxOpenBytes+2*chunkBytes {
		t.Fatalf("%d bytes of wakes are in memory at time %d", a.openBytes, now)
	}
}

// A task that opens may find nothing but a wake that is far off.
func TestDistantWakeKeepsNoOthersInMemory(t *testing.T) {
	a, woken := testAgenda(t)
	a.add(1<<40, nil)
	a.storeFresh()
	runUntil(t, a, 0)
	for i := range int64(3000) {
		a.add(1+i, make([]byte, 1000))
	}
	a.storeFresh()
	runUntil(t, a, 0)
	if runUntil(t, a, 1<<40); len(*woken) != 3001 {
		t.Errorf("%d of 3001 wakes were done", len(*woken))
	}
}

func TestLargeChunksDisplaceEnoughSmallOnes(t *testing.T) {
	const small, large = maxOpenBytes / 256, 200
	a, woken := testAgenda(t)
	for i := range int64(small + large) {
		a.add(1+i, nil)
		if i < small {
			a.add(1<<40, make([]byte, 128))
		} else {
			a.add(1<<30, make([]byte, chunkBytes-64))
		}
		a.storeFresh()
	}
	runUntil(t, a, small+large)
	if runUntil(t, a, 1<<40); len(*woken) != 2*(small+large) {
		t.Errorf("%d of %d wakes were done", len(*woken), 2*(small+large))
	}
}

package checkpointtest

import (
	"errors"
	"sync"

	"github.com/penstock-go/penstock/checkpoint"
)

// The cases in this file have several owners, or several tasks.

func readFencesNobody(t *trial) {
	a := t.start(0)
	a.commit(a.epoch(1, 0))
	t.wantPositions("Read", t.read(t.place.Committer(a.task), a.task), t.positions(1))
	t.wantPositions("Read", t.read(a.committer, a.task), t.positions(1))
	a.commit(a.epoch(2, 1))
	t.wantResults(0, 1)
}

// The offsets still match, so only the owner can tell.
func openFencesAnotherProcess(t *trial) {
	a := t.start(0)
	b := t.start(0)
	a.wantFenced(a.epoch(1, 0))
	b.commit(b.epoch(2, 1))
	t.wantAt(0, 2)
	t.wantResults(1)
	t.wantDead()
}

func openFencesItsOwnProcess(t *trial) {
	a := t.start(0)
	a.commit(a.epoch(1, 0))
	a.reopen()
	a.wantFenced(a.epoch(2, 1))
	b := a.reopen()
	b.commit(b.epoch(3, 2))
	t.wantResults(0, 2)
	t.wantDead()
}

func zombieAfterSuccessor(t *trial) {
	a := t.start(0)
	a.commit(a.epoch(5, 0))
	b := t.start(0)
	b.commit(b.epoch(10, 1))
	a.wantFenced(a.epoch(7, 2))
	t.wantAt(0, 10)
	t.wantResults(0, 1)
	t.wantDead()
}

func epochCommitsOnce(t *trial) {
	a := t.start(0)
	e := a.epoch(1, 0)
	a.commit(e)
	a.wantFenced(e)
	t.wantAt(0, 1)
	t.wantResults(0)
}

// This is what an owner sees of a database that went back in time. Only one
// input is ahead, and it is not the first.
func epochAfterAGap(t *trial) {
	a := t.start(0)
	a.commit(a.epoch(1, 0))
	a.at.Inputs = []checkpoint.Position{t.positions(1)[0], t.positions(2)[1]}
	a.wantFenced(a.epoch(3, 2))
	t.wantAt(0, 1)
	t.wantResults(0)
}

// No epoch of an earlier owner may take effect after Open has returned.
func takeoverDuringCommits(t *trial) {
	const rounds, epochsPerRound = 5, 20
	a := t.start(0)
	a.commit(a.epoch(0))
	for range rounds {
		successor := t.place.Committer(a.task)
		start := a.at.Inputs[0].Next
		var epochs []checkpoint.Epoch
		for id := start; id < start+epochsPerRound; id++ {
			epochs = append(epochs, a.epoch(id+1, int(id)))
		}
		a.commit(epochs[0])

		var (
			wg        sync.WaitGroup
			committed = start + 1
			err       error
			zombie    = a
			running   = make(chan struct{})
		)
		t.Cleanup(wg.Wait)
		wg.Go(func() {
			close(running)
			for _, e := range epochs[1:] {
				if err = zombie.try(e); err != nil {
					return
				}
				committed++
			}
		})
		<-running
		a = t.open(successor, a.task)
		wg.Wait()

		found := a.at.Inputs[0].Next
		if found != committed && (found != committed+1 || !errors.Is(err, checkpoint.ErrUnknown)) {
			t.Fatalf("Open returned offset %d, but the earlier owner committed up to %d and then got %v", found, committed, err)
		}
	}
	ids := make([]int, a.at.Inputs[0].Next)
	for i := range ids {
		ids[i] = i
	}
	t.wantResults(ids...)
}

func partitionsAreIndependent(t *trial) {
	a, b := t.start(0), t.start(1)
	a.commit(a.epoch(1, 0))
	b.commit(b.epoch(2, 1))
	t.wantAt(0, 1)
	b.commit(b.epoch(3, 2))
	t.wantAt(1, 3)
	t.wantResults(0, 1, 2)
}

// startBoth opens both partitions in one process.
func (t *trial) startBoth() (a, b *owner) {
	t.needs(!t.oneTask, "a committer of several tasks")
	a = t.start(0)
	return a, t.open(a.committer, t.task(1))
}

func tasksCommitTogether(t *trial) {
	a, b := t.startBoth()
	a.commit(b.epoch(1, 0), a.epoch(4, 1), b.epoch(2, 2), a.epoch(5))
	a.commit(a.epoch(6, 3))
	t.wantAt(0, 6)
	t.wantAt(1, 2)
	t.wantResults(0, 1, 2, 3)
}

func oneFencedTaskFailsAll(t *trial) {
	a, b := t.startBoth()
	b.reopen()
	a.wantFenced(a.epoch(1, 0), b.epoch(1, 1))
	t.wantAt(0, checkpoint.None)
	t.wantAt(1, checkpoint.None)
	t.wantResults()
	t.wantDead()
}

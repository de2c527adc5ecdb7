// Package checkpointtest checks that a [checkpoint.Committer] keeps its
// contract. Penstock's own committers pass it; run it on yours:
//
//	func TestConformance(t *testing.T) {
//		checkpointtest.Run(t, checkpointtest.Subject{New: newPlace})
//	}
//
// The suite can't crash your server or cut its connections. Test those yourself.
package checkpointtest

import (
	"testing"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/processor"
)

// Subject is the implementation under test.
type Subject struct {
	// New returns a place where nothing has been committed. Each case calls it
	// once, and cases run one after another.
	New func(tb testing.TB) Place
	// OneTask says that a committer serves only the task that it was made for.
	// It skips the cases in which several tasks share one.
	OneTask bool
}

// Place is somewhere to commit to. The suite calls its functions on the
// case's goroutine, so they may end the test.
type Place struct {
	// App and Topics name the suite's tasks, which read partition 0 or 1 of
	// both topics. Leave them empty unless the names have to exist.
	App    string
	Topics [2]string

	// Committer returns a committer that can serve task. Each call stands for
	// another process, so the values share as little as processes would.
	Committer func(task checkpoint.Task) checkpoint.Committer

	// Write returns a write for c that adds one result for each id. It must not
	// be idempotent: an id that is written twice has to be there twice.
	Write func(c checkpoint.Committer, ids ...int) checkpoint.Write
	// Committed returns the ids of all committed results, in any order.
	Committed func() []int
	// DeadLetters returns the committed dead letters, those of each partition
	// in order. It may be nil for a [checkpoint.Database], which is then asked.
	DeadLetters func() []processor.Error

	// Rejected, unless nil, returns a write that a [checkpoint.Database]
	// refuses for its data.
	Rejected func(c checkpoint.Committer) checkpoint.Write
	// Failing, unless nil, returns a write that fails for any other reason.
	Failing func(c checkpoint.Committer) checkpoint.Write
}

// Run runs each case as a subtest of t. It skips those that need a
// [checkpoint.Database], or a part of the subject that is left out.
func Run(t *testing.T, s Subject) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) { c.run(newTrial(t, s)) })
	}
}

var cases = []struct {
	name string
	run  func(*trial)
}{
	{"NewTaskHasNoOffsets", newTaskHasNoOffsets},
	{"CommitOutlivesItsProcess", commitOutlivesItsProcess},
	{"ConsecutiveEpochs", consecutiveEpochs},
	{"EpochWithoutWrites", epochWithoutWrites},
	{"EpochWithoutProgress", epochWithoutProgress},
	{"InputWithoutOffset", inputWithoutOffset},
	{"SeekBack", seekBack},
	{"StageRenamed", stageRenamed},
	{"FailedWriteLeavesNothing", failedWriteLeavesNothing},
	{"CancelledCommitTellsTheTruth", cancelledCommitTellsTheTruth},
	{"DeadLettersCommitIntact", deadLettersCommitIntact},

	{"ReadFencesNobody", readFencesNobody},
	{"OpenFencesAnotherProcess", openFencesAnotherProcess},
	{"OpenFencesItsOwnProcess", openFencesItsOwnProcess},
	{"ZombieAfterSuccessor", zombieAfterSuccessor},
	{"EpochCommitsOnce", epochCommitsOnce},
	{"EpochAfterAGap", epochAfterAGap},
	{"TakeoverDuringCommits", takeoverDuringCommits},
	{"PartitionsAreIndependent", partitionsAreIndependent},
	{"TasksCommitTogether", tasksCommitTogether},
	{"OneFencedTaskFailsAll", oneFencedTaskFailsAll},

	{"AppsAreIndependent", appsAreIndependent},
	{"PlanIsSwappedAtomically", planIsSwappedAtomically},
	{"DeadLettersStopEarly", deadLettersStopEarly},
	{"RejectedPartsBecomeDeadLetters", rejectedPartsBecomeDeadLetters},
	{"RejectedPartStopsTheApp", rejectedPartStopsTheApp},
	{"RejectedWholeFails", rejectedWholeFails},
	{"OtherFailureIsNoDeadLetter", otherFailureIsNoDeadLetter},
}

package checkpointtest

import (
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/processor"
)

func TestCorrectDatabasePasses(t *testing.T) { Run(t, memorySubject("")) }

// This subject is shaped like Kafka's: no Database, and one task to a committer.
func TestPlainCommitterSkipsWhatItLacks(t *testing.T) {
	s := Subject{OneTask: true, New: func(tb testing.TB) Place {
		p := memorySubject("").New(tb)
		m := p.Committer(checkpoint.Task{}).(*memory)
		p.App, p.Topics = "named", [2]string{"a", "b"}
		p.Committer = func(checkpoint.Task) checkpoint.Committer { return struct{ checkpoint.Committer }{m} }
		p.DeadLetters = func() []processor.Error { return m.dead["named"] }
		p.Rejected, p.Failing = nil, nil
		return p
	}}
	failed, skipped := outcomes(t, s)
	want := []string{
		"FailedWriteLeavesNothing", "TasksCommitTogether", "OneFencedTaskFailsAll", "AppsAreIndependent",
		"PlanIsSwappedAtomically", "DeadLettersStopEarly", "RejectedPartsBecomeDeadLetters",
		"RejectedPartStopsTheApp", "RejectedWholeFails", "OtherFailureIsNoDeadLetter",
	}
	if len(failed) > 0 || !slices.Equal(skipped, want) {
		t.Errorf("failed %v and skipped %v, want only %v skipped", failed, skipped, want)
	}
}

func TestEveryCaseCatchesAFlaw(t *testing.T) {
	caught := map[string]bool{}
	for flaw, want := range map[string][]string{
		"starts at zero":                {"NewTaskHasNoOffsets"},
		"drops Meta":                    {"CommitOutlivesItsProcess"},
		"commits one epoch":             {"ConsecutiveEpochs", "TasksCommitTogether"},
		"skips empty epochs":            {"EpochWithoutWrites"},
		"skips epochs that stand still": {"EpochWithoutProgress"},
		"stores None as zero":           {"InputWithoutOffset"},
		"only moves forward":            {"SeekBack"},
		"keys by stage":                 {"StageRenamed"},
		"commits epoch by epoch":        {"FailedWriteLeavesNothing", "OneFencedTaskFailsAll"},
		"denies a commit":               {"CancelledCommitTellsTheTruth"},
		"drops the time":                {"DeadLettersCommitIntact"},
		"confuses empty and null":       {"DeadLettersCommitIntact"},
		"fences on Read":                {"ReadFencesNobody"},
		"reuses owners":                 {"OpenFencesAnotherProcess", "OpenFencesItsOwnProcess"},
		"never fences":                  {"ZombieAfterSuccessor"},
		"checks only the owner":         {"EpochCommitsOnce"},
		"checks only the first input":   {"EpochAfterAGap"},
		"opens before a commit lands":   {"TakeoverDuringCommits"},
		"ignores the partition":         {"PartitionsAreIndependent"},
		"ignores the app":               {"AppsAreIndependent"},
		"overwrites the plan":           {"PlanIsSwappedAtomically"},
		"ignores yield":                 {"DeadLettersStopEarly"},
		"keeps half a part":             {"RejectedPartsBecomeDeadLetters"},
		"drops sifted letters":          {"RejectedPartsBecomeDeadLetters"},
		"swallows errors":               {"RejectedPartStopsTheApp", "RejectedWholeFails"},
		"rejects on any failure":        {"OtherFailureIsNoDeadLetter"},
	} {
		failed, _ := outcomes(t, memorySubject(flaw))
		for _, name := range want {
			caught[name] = true
			if !slices.Contains(failed, name) {
				t.Errorf("a committer that %s passes %s", flaw, name)
			}
		}
	}
	for _, c := range cases {
		if !caught[c.name] {
			t.Errorf("no flaw shows that %s can fail", c.name)
		}
	}
}

// outcomes runs the suite without failing t.
func outcomes(t *testing.T, s Subject) (failed, skipped []string) {
	for _, c := range cases {
		var wg sync.WaitGroup
		wg.Go(func() {
			c.run(newTrial(recorder{t, func() { failed = append(failed, c.name) }, func() { skipped = append(skipped, c.name) }}, s))
		})
		wg.Wait()
	}
	return failed, skipped
}

type recorder struct {
	testing.TB
	fail, skip func()
}

func (r recorder) Fatalf(string, ...any) { r.fail(); runtime.Goexit() }
func (r recorder) Skipf(string, ...any)  { r.skip(); runtime.Goexit() }

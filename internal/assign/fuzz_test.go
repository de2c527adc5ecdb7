package assign_test

import (
	"slices"
	"testing"

	"github.com/penstock-go/penstock/internal/assign"
)

// Whatever one member reports, the leader gives each slot to exactly one.
func FuzzReport(f *testing.F) {
	f.Add(assign.Marshal(assign.Report{Standbys: 1, Runs: []int32{0}, Backs: []int32{1}, Copies: []assign.Copy{{Slot: 1, Logged: 5, Ready: true}}}))
	f.Add(assign.Marshal(assign.Report{Standbys: 1 << 40, Runs: []int32{-1, 9, 2, 2}, Backs: []int32{2, -5}, Copies: []assign.Copy{{Slot: -1}, {Slot: 7, Logged: -1}}}))
	f.Add(assign.Marshal(assign.Report{Standbys: -1}))
	f.Fuzz(func(t *testing.T, sent []byte) {
		_, _ = assign.Unmarshal[assign.Share](sent)
		report, err := assign.Unmarshal[assign.Report](sent)
		if err != nil {
			return
		}
		slots := slices.Repeat([]assign.Slot{{Stages: []int{0}, Logged: true}}, 3)
		var active []int32
		for _, share := range assign.Assign(slots, []assign.Member{{Report: report}, {}}) {
			active = append(active, share.Active...)
		}
		if slices.Sort(active); !slices.Equal(active, []int32{0, 1, 2}) {
			t.Errorf("slots %v are run", active)
		}
	})
}

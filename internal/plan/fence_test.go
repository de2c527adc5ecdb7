package plan_test

import (
	"testing"

	"github.com/penstock-go/penstock/internal/plan"
)

func TestManualAssignmentKeepsItsFence(t *testing.T) {
	merged, apart := func(a, b func() text) { a().Merge(b()) }, func(a, b func() text) { a(); b() }
	for name, c := range map[string]struct {
		before, after topology
		want          string // the fence of topic b
	}{
		"inputs swapped": {merged, func(a, b func() text) { b().Merge(a()) }, "a"},
		"input added":    {func(_, b func() text) { b() }, merged, "b"},
		"stages joined":  {apart, merged, "error: joins or parts"},
		"stage parted":   {merged, apart, "error: joins or parts"},
	} {
		t.Run(name, func(t *testing.T) {
			var edit plan.Edit
			var err error
			for _, build := range []topology{c.before, c.after} {
				var layout plan.Layout
				if layout, err = lay(build, sizes{"a": 1, "b": 1}); err != nil {
					t.Fatal(err)
				}
				edit, err = layout.Revise(edit.Next, true)
			}
			expect(t, edit.Next.Inputs["b"].Fence, err, c.want)
		})
	}
}

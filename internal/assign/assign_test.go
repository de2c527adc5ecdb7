package assign_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/internal/assign"
)

// size is the length of every changelog.
const size = 100 * assign.Slack

// An instance is a member as the model has it.
type instance struct {
	share assign.Share
	state map[int32]int64
	ready map[int32]bool
}

// A group plays rebalances through, and checks each.
type group struct {
	*testing.T
	slots      []assign.Slot
	standbys   int
	members    []*instance
	generation int32
	random     *rand.Rand
	// moves counts the slots that a member had to give up, and restores those
	// that one got without their state.
	moves, restores int
}

func (g *group) join() *instance {
	g.members = append(g.members, &instance{state: map[int32]int64{}, ready: map[int32]bool{}})
	return g.members[len(g.members)-1]
}

func (g *group) reports() (members []assign.Member) {
	for _, in := range g.members {
		report := assign.Report{Standbys: g.standbys, Aim: in.share.Aim}
		for _, slot := range slices.Sorted(maps.Keys(in.state)) {
			report.Copies = append(report.Copies, assign.Copy{Slot: slot, Logged: in.state[slot], Ready: in.ready[slot]})
		}
		members = append(members, assign.Member{Owned: in.share.Active, Generation: g.generation, Report: report})
	}
	return members
}

// rebalance reports whether a member will ask for another.
func (g *group) rebalance() (again bool) {
	g.Helper()
	g.random.Shuffle(len(g.members), func(a, b int) { g.members[a], g.members[b] = g.members[b], g.members[a] })
	shares := assign.Assign(g.slots, g.reports())
	for slot := range int32(len(g.slots)) {
		g.checkStep(slot, shares)
	}
	g.generation++
	for m, in := range g.members {
		for _, slot := range in.share.Active {
			if !slices.Contains(shares[m].Active, slot) {
				g.moves++
			}
		}
		in.share, again = shares[m], again || shares[m].Again || len(shares[m].Awaited) > 0
		maps.DeleteFunc(in.ready, func(slot int32, _ bool) bool { return !slices.Contains(in.share.Follows, slot) })
		for _, slot := range in.share.Active {
			if g.slots[slot].Logged {
				if in.state[slot] < size {
					g.restores++
				}
				in.state[slot] = size
			}
		}
	}
	return again
}

func (g *group) checkStep(slot int32, shares []assign.Share) {
	g.Helper()
	var owner, runner *instance
	var furthest int64
	var wereReady, stayReady int
	for m, in := range g.members {
		if furthest = max(furthest, in.state[slot]); slices.Contains(in.share.Active, slot) {
			owner = in
		}
		active, follows := slices.Contains(shares[m].Active, slot), slices.Contains(shares[m].Follows, slot)
		if active && (runner != nil || follows) {
			g.Fatalf("slot %d is run twice, or run and followed: %+v", slot, shares)
		} else if active {
			runner = in
		}
		if in.ready[slot] || in == owner {
			wereReady++
		}
		if active || follows && in.state[slot] == size {
			stayReady++
		}
	}
	switch {
	case runner == nil && owner == nil:
		g.Fatalf("slot %d is free, and is given to no one", slot)
	case runner != nil && owner != nil && runner != owner:
		g.Fatalf("slot %d is given away while it runs", slot)
	case runner != nil && runner.state[slot] < furthest:
		g.Fatalf("slot %d goes to a member at offset %d, though one is at %d", slot, runner.state[slot], furthest)
	case g.slots[slot].Logged && stayReady < min(wereReady, g.standbys+1):
		g.Fatalf("slot %d had %d current copies, and is left with %d", slot, wereReady, stayReady)
	}
}

// follow lets each follower catch up, with a chance of one in so many.
func (g *group) follow(chance int) {
	for _, in := range g.members {
		for _, slot := range in.share.Follows {
			if !in.ready[slot] {
				if in.ready[slot] = g.random.IntN(chance) == 0; in.ready[slot] {
					in.state[slot] = size
				} else {
					in.state[slot] = max(in.state[slot], size/2)
				}
			}
		}
	}
}

func (g *group) aims() map[*instance]assign.Aim {
	aims := map[*instance]assign.Aim{}
	for _, in := range g.members {
		aims[in] = in.share.Aim
	}
	return aims
}

// settle rebalances until no member asks for more, and checks that it then stays so.
func (g *group) settle() {
	g.Helper()
	again := g.rebalance()
	aims := g.aims()
	for round := 0; again; round++ {
		if round > 10 {
			g.Fatal("the group does not come to rest")
		}
		g.follow(max(1, 4-round))
		again = g.rebalance()
	}
	g.follow(1)
	if g.rebalance() || !maps.EqualFunc(aims, g.aims(), func(a, b assign.Aim) bool { return reflect.DeepEqual(a, b) }) {
		g.Fatalf("the aims changed from %v to %v, and the members did not", aims, g.aims())
	}
	followers := make([]int, len(g.slots))
	for _, in := range g.members {
		if !slices.Equal(in.share.Active, in.share.Runs) || !slices.Equal(in.share.Follows, in.share.Backs) {
			g.Fatalf("a member rests short of its aim: %+v", in.share)
		}
		for _, slot := range in.share.Follows {
			followers[slot]++
		}
	}
	for slot, n := range followers {
		if want := min(g.standbys, len(g.members)-1); g.slots[slot].Logged && n != want || !g.slots[slot].Logged && n != 0 {
			g.Fatalf("slot %d, %+v, has %d standbys", slot, g.slots[slot], n)
		}
	}
}

// spread returns how many more the member with most has than the one with fewest.
func (g *group) spread(of func(assign.Share) []int32, counts func(assign.Slot) bool) int {
	var all []int
	for _, in := range g.members {
		all = append(all, len(slices.DeleteFunc(slices.Clone(of(in.share)), func(slot int32) bool { return !counts(g.slots[slot]) })))
	}
	return slices.Max(all) - slices.Min(all)
}

func active(s assign.Share) []int32 { return s.Active }
func every(assign.Slot) bool        { return true }

// lay makes slots as a plan does: stages that read outside topics have their
// own, and the others take turns at those.
func lay(random *rand.Rand, outside, inside int) (slots []assign.Slot) {
	turn := 0
	for stage := range outside + inside {
		logged, width := random.IntN(3) > 0, 1+random.IntN(12)
		if stage >= outside {
			width = min(width, len(slots))
		}
		for range width {
			if stage < outside {
				slots = append(slots, assign.Slot{Stages: []int{stage}, Logged: logged})
				continue
			}
			s := &slots[turn%len(slots)]
			s.Stages, s.Logged, turn = append(s.Stages, stage), s.Logged || logged, turn+1
		}
	}
	return slots
}

func TestGroupsSettleEvenlyAndNeverStartCold(t *testing.T) {
	for seed := range uint64(120) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			outside, inside := 1+random.IntN(3), random.IntN(3)
			g := &group{T: t, slots: lay(random, outside, inside), standbys: random.IntN(3), random: random}
			g.join()
			var gone []*instance
			for range 10 {
				switch m := random.IntN(len(g.members)); random.IntN(5) {
				case 0, 1:
					g.join()
				case 2:
					if len(gone) > 0 { // it comes back with its directory
						g.join().state, gone = gone[0].state, gone[1:]
					}
				default:
					if len(g.members) > 1 {
						gone, g.members = append(gone, g.members[m]), slices.Delete(g.members, m, m+1)
					}
				}
				if random.IntN(4) == 0 { // the next change comes in the middle of this one
					g.rebalance()
					g.follow(2)
					continue
				}
				g.settle()
				// Where stages share slots, no assignment may be even for all of them.
				limit := 1
				if outside > 1 && inside > 0 || inside > 1 {
					limit = 2
				}
				for stage := range outside + inside {
					if n := g.spread(active, func(s assign.Slot) bool { return slices.Contains(s.Stages, stage) }); n > limit {
						t.Fatalf("members differ by %d tasks of stage %d: %v in %v", n, stage, g.aims(), g.slots)
					}
				}
				if n := g.spread(active, every); inside == 0 && n > 1 {
					t.Fatalf("members differ by %d slots", n)
				}
			}
		})
	}
}

func oneStage(t *testing.T, width, members, standbys int) *group {
	g := &group{T: t, slots: slices.Repeat([]assign.Slot{{Stages: []int{0}, Logged: true}}, width), standbys: standbys, random: rand.New(rand.NewPCG(1, 0))}
	for range members {
		g.join()
	}
	g.settle()
	g.moves, g.restores = 0, 0
	return g
}

func TestNoMoreSlotsMoveThanMust(t *testing.T) {
	for width := 1; width < 20; width += 2 {
		for members := 1; members < 6; members++ {
			g := oneStage(t, width, members, 1)
			g.join()
			if g.settle(); g.moves != width/(members+1) || g.restores > 0 {
				t.Errorf("a member joins %d with %d slots: %d moves and %d restores", members, width, g.moves, g.restores)
			}
			if n := g.spread(func(s assign.Share) []int32 { return s.Follows }, every); n > 2 {
				t.Errorf("%d members with %d slots differ by %d standbys", members+1, width, n)
			}
			g.members = g.members[1:]
			if g.settle(); g.restores > 0 {
				t.Errorf("one of %d members with %d slots leaves: %d restores", members+1, width, g.restores)
			}
		}
	}
}

func TestRestartedGroupFindsItsState(t *testing.T) {
	g := oneStage(t, 12, 4, 0)
	for _, in := range g.members {
		in.share = assign.Share{}
	}
	if g.rebalance() || g.restores > 0 {
		t.Errorf("%d restores, and aims %v", g.restores, g.aims())
	}
}

func TestLocalStateDrawsItsSlot(t *testing.T) {
	holding := func(slot int32) assign.Member {
		return assign.Member{Copies: []assign.Copy{{Slot: slot, Local: 5}}}
	}
	shares := assign.Assign([]assign.Slot{{Stages: []int{0}}, {Stages: []int{0}}}, []assign.Member{holding(1), holding(0)})
	if got := fmt.Sprint(shares[0].Active, shares[1].Active); got != "[1] [0]" {
		t.Errorf("the members run %s", got)
	}
}

func TestDisputedSlots(t *testing.T) {
	slots := []assign.Slot{{Stages: []int{0}}}
	claim := func(generation int32) assign.Member {
		return assign.Member{Owned: []int32{-1, 0, 0, 7}, Generation: generation}
	}
	for want, members := range map[string][]assign.Member{"[] [0]": {claim(1), claim(2)}, "[] []": {claim(2), claim(2)}} {
		shares := assign.Assign(slots, members)
		if got := fmt.Sprint(shares[0].Active, shares[1].Active); got != want {
			t.Errorf("the members run %s, want %s", got, want)
		}
	}
}

func TestFormats(t *testing.T) {
	aim := assign.Aim{Runs: []int32{1}, Backs: []int32{2}}
	report := assign.Report{Standbys: 1, Aim: aim, Copies: []assign.Copy{{Slot: 2, Logged: 3, Local: 4, Ready: true}}}
	format(t, report, `{"version":1,"body":{"standbys":1,"runs":[1],"backs":[2],"copies":[{"slot":2,"logged":3,"local":4,"ready":true}]}}`)
	format(t, assign.Share{Follows: []int32{1, 2}, Awaited: []int32{1}, Aim: aim}, `{"version":1,"body":{"follows":[1,2],"awaited":[1],"runs":[1],"backs":[2]}}`)
	for text, want := range map[string]string{`{"version":2,"body":7}`: "upgrade Penstock", `{}`: "unknown format", `{"version":1`: "JSON"} {
		if _, err := assign.Unmarshal[assign.Share]([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
}

func format[T assign.Report | assign.Share](t *testing.T, value T, text string) {
	if got, err := assign.Unmarshal[T]([]byte(text)); string(assign.Marshal(value)) != text || !reflect.DeepEqual(got, value) {
		t.Errorf("written as %s, and read as %+v, %v", assign.Marshal(value), got, err)
	}
}

// BenchmarkAssign doubles a large group.
func BenchmarkAssign(b *testing.B) {
	slots, members := make([]assign.Slot, 3000), make([]assign.Member, 200)
	for slot := range slots {
		slots[slot] = assign.Slot{Stages: []int{slot / 1000, 3 + slot/700}, Logged: true}
		m := &members[slot%100]
		m.Standbys, m.Owned, m.Copies = 1, append(m.Owned, int32(slot)), append(m.Copies, assign.Copy{Slot: int32(slot), Logged: size})
	}
	for b.Loop() {
		assign.Assign(slots, members)
	}
}

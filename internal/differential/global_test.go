package differential_test

import "github.com/penstock-go/penstock/stream"

var globalOperators = []operator{{kind: "globalLookup", grace: 5}, {kind: "leftGlobalLookup", grace: 5}}

func (o operator) global() bool { return o.is("globalLookup", "leftGlobalLookup") }

func declareGlobal(t *stream.Topology, o operator, left stream.Stream[string, string]) {
	left.LookupGlobal(t.Global(topic("right"), "store"), "lookup", foreignKey, func(v string, row *string) (string, error) {
		if row == nil && o.is("globalLookup") {
			return "", stream.Skip
		}
		return leftPair(v, row)
	}).To(topic("out"))
}

var globalRules = []rule{
	{
		name:    "a null derived key is looked up as having no row",
		applies: func(o operator) bool { return o.is("globalLookup") },
		expect:  each(func(_ operator, r record, s *step) { s.refused = s.refused && r.topic != "left" }),
		pin:     pin{operator{kind: "globalLookup"}, "k=a7@1", "refused", "."},
	},
	{
		name:    "a global table has no dead letters",
		applies: operator.global,
		expect:  each(func(_ operator, r record, s *step) { s.refused = s.refused && r.topic != "right" }),
		pin:     pin{operator{kind: "leftGlobalLookup"}, "right:-=a1@1", "refused", "."},
	},
}

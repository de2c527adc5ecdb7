package differential_test

import (
	"slices"
	"strings"

	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

func tableOperators() (all []operator) {
	for kind := range strings.FieldsSeq("filterTable mapTable regroup cogroup route tableJoin leftTableJoin outerTableJoin foreignJoin leftForeignJoin") {
		all = append(all, operator{kind: kind, grace: 5})
	}
	// The seeded records stay within the history, which is kept for size.
	return append(all, operator{kind: "throttle", size: 6, grace: 5}, operator{kind: "versioned", size: 500, grace: 5}, operator{kind: "versionedLookup", size: 500, grace: 5})
}

func (o operator) joinsTables() bool { return o.is("tableJoin", "leftTableJoin", "outerTableJoin") }
func (o operator) foreign() bool     { return o.is("foreignJoin", "leftForeignJoin") }

// foreignKey is a value's first letter, or null for one value in ten.
func foreignKey(_, v string) (string, bool) { return v[:1], !strings.HasSuffix(v, "7") }

// declareTables is the twin of the method of that name in Oracle.java. It reports whether it knows the operator.
func declareTables(o operator, left, right stream.Stream[string, string]) bool {
	out := topic("out")
	narrowed := func(l, r *string) (string, error) {
		if l == nil && !o.is("outerTableJoin") || r == nil && o.is("tableJoin", "foreignJoin") {
			return "", stream.Skip
		}
		return pair(l, r)
	}
	add := func(a, v string) (string, error) { return concat(a, v), nil }
	switch {
	case o.is("filterTable"):
		left.Table("store").Filter(wanted).To(out)
	case o.is("mapTable"):
		left.Table("store").Map(func(k, v string) (string, error) { return pair(&k, &v) }).To(out)
	case o.is("regroup"):
		left.Table("store").Regroup("groups", func(_, v string) string { return v[:1] }, add, func(a, v string) (string, error) { return add(a, "~"+v) }).To(out)
	case o.is("cogroup"):
		marked := right.Map(func(_, v string) (string, error) { return v + "'", nil })
		left.Merge(marked).Aggregate("store", add, nil).To(out)
	case o.is("route"):
		left.To(out.WithRoute(func(r processor.Record[string, string]) string {
			if !r.Tombstone && wanted(r.Key, r.Value) {
				return "out"
			}
			return "rest"
		}))
	case o.is("throttle"):
		left.Table("store").Throttle("held", ms(o.size)).To(out)
	case o.is("versioned"):
		left.Table("store", store.History(ms(o.size))).To(out)
	case o.is("versionedLookup"):
		left.Lookup(right.Table("store", store.History(ms(o.size))), "lookup", leftPair).To(out)
	case o.joinsTables():
		left.Table("store").Join(right.Table("other"), "join", narrowed).To(out)
	case o.foreign():
		left.Table("store").JoinForeign(right.Table("other"), "join", foreignKey, func(l string, r *string) (string, error) { return narrowed(&l, r) }).To(out)
	default:
		return false
	}
	return true
}

// lastOf returns the last of some records that has a topic and key, or a tombstone.
func lastOf(records []record, topic, key string) record {
	for _, r := range slices.Backward(records) {
		if r.topic == topic && r.key == key {
			return r
		}
	}
	return record{value: null}
}

var tableRules = []rule{
	{
		name:    "a table's filter sends a tombstone for each update that fails",
		applies: func(o operator) bool { return o.is("filterTable") },
		expect: each(func(_ operator, r record, s *step) {
			if r.key != null && r.key != tickKey && len(s.results) == 0 {
				s.results = []record{{"out", r.key, null, r.time}}
			}
		}),
		pin: pin{operator{kind: "filterTable"}, "a=b1@1 a=a2@2 a=b3@3", ". | a=a2@2 | a=-@3", "a=-@1 | a=a2@2 | a=-@3"},
	},
	{
		name:    "a join of tables sends a tombstone only for a key that has a result",
		applies: func(o operator) bool { return o.joinsTables() || o.foreign() },
		expect: func(_ operator, _ []record, steps []step) {
			live := map[string]bool{}
			for i := range steps {
				steps[i].results = slices.DeleteFunc(steps[i].results, func(r record) bool {
					was := live[r.key]
					live[r.key] = r.value != null
					return !was && r.value == null
				})
			}
		},
		pin: pin{operator{kind: "tableJoin"}, "right:a=a1@1 a=-@2", ". | a=-@2", ". | ."},
	},
	{
		name:    "a null foreign key is joined as having no row",
		applies: func(o operator) bool { return o.is("foreignJoin") },
		expect:  each(func(_ operator, r record, s *step) { s.refused = s.refused && r.key == null }),
		pin:     pin{operator{kind: "foreignJoin"}, "k=a7@1", "refused", "."},
	},
	{
		name:    "deleting a right row that does not exist changes no result",
		applies: operator.foreign,
		omit: func(_ operator, earlier []record, r record) bool {
			return r.topic == "right" && r.key != null && r.value == null && lastOf(earlier, r.topic, r.key).value == null
		},
		pin: pin{operator{kind: "leftForeignJoin"}, "k=a1@1 right:a=-@2", "k=a1+_@1 | k=a1+_@2", "k=a1+_@1 | ."},
	},
	{
		name:    "a result of a foreign-key join has the later time of its rows",
		applies: operator.foreign,
		expect: func(_ operator, input []record, steps []step) {
			for i, r := range input {
				_, refers := foreignKey(r.key, r.value)
				for j, result := range steps[i].results {
					if r.topic == "right" {
						steps[i].results[j].time = max(r.time, lastOf(input[:i], "left", result.key).time)
					} else if r.value == null || !refers {
						steps[i].results[j].time = r.time
					}
				}
			}
		},
		pin: pin{operator{kind: "foreignJoin"}, "k=a1@5 right:a=a2@3 right:a=a3@9 k=-@6", ". | k=a1+a2@3 | k=a1+a3@9 | k=-@9", ". | k=a1+a2@5 | k=a1+a3@9 | k=-@6"},
	},
	{
		name:    "a versioned table passes on only its latest rows",
		applies: func(o operator) bool { return o.is("versioned") },
		expect: func(_ operator, input []record, steps []step) {
			for i, r := range input {
				if slices.ContainsFunc(input[:i], func(e record) bool { return e.key == r.key && e.time > r.time }) {
					steps[i].results = nil
				}
			}
		},
		pin: pin{operator{kind: "versioned", size: 10}, "a=a1@5 a=a2@4", "a=a1@5 | a=a2@4", "a=a1@5 | ."},
	},
	{
		name:    "a lookup beyond the history is late",
		applies: func(o operator) bool { return o.is("versionedLookup") },
		pin: pin{
			operator{kind: "versionedLookup", size: 10}, "right:a=a1@5 right:a=a2@30 a=a3@19 a=a4@20",
			". | . | a=a3+_@19 | a=a4+a1@20", ". | . | refused | a=a4+a1@20",
		},
	},
	{
		name:    "a row beyond the history is kept if it is known to be its key's latest",
		applies: func(o operator) bool { return o.is("versioned") },
		pin:     pin{operator{kind: "versioned", size: 10}, "a=a1@30 b=b2@5 a=a3@19", "a=a1@30 | refused | refused", "a=a1@30 | b=b2@5 | refused"},
	},
}

package main

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// naive does a job the obvious way, from the input's bytes and without its model.
func naive(t *testing.T, j job, n int) []kgo.Record {
	t.Helper()
	var output []kgo.Record
	emit := func(key, value []byte) {
		r := kgo.Record{Key: key, Value: value}
		r.Partition = keyPartition(&r)
		output = append(output, r)
	}
	counts := make(map[string]uint64)
	count := func(key []byte) {
		counts[string(key)]++
		emit(key, binary.BigEndian.AppendUint64(nil, counts[string(key)]))
	}
	for i := range n {
		key, value := j.inputs[0].record(i, nil, nil)
		switch j.name {
		case "copy":
			emit(key, value)
		case "count", "restart":
			count(key)
		case "regroup":
			count(value)
		case "wordcount":
			for word := range bytes.SplitSeq(value, []byte(" ")) {
				count(word)
			}
		default:
			t.Fatalf("job %s has no naive version", j.name)
		}
	}
	return output
}

func verdict(c checker, output []kgo.Record) error {
	for i := range output {
		if err := c.record(&output[i]); err != nil {
			return err
		}
	}
	return c.end()
}

func TestCheckersAcceptOnlyExactOutput(t *testing.T) {
	const n = 2000
	type records = []kgo.Record
	for _, j := range jobs {
		exact := naive(t, j, n)
		last := len(exact) - 1
		for _, tc := range []struct {
			name   string
			damage func(records) records
			want   string // one of these is in the error
		}{
			{"exact", func(rs records) records { return rs }, ""},
			{"empty", func(records) records { return nil }, "missing|ends at"},
			{"result lost", func(rs records) records { return rs[:last] }, "missing|ends at"},
			{"result duplicated", func(rs records) records { return append(rs, rs[last]) }, "repeated"},
			{"one lost and one duplicated", func(rs records) records { rs[last] = rs[0]; return rs }, "repeated"},
			{"input beyond the end", func(records) records { return naive(t, j, n+1) }, "not in the input|ends at"},
			{"wrong value", func(rs records) records {
				rs[last].Value = slices.Clone(rs[last].Value)
				rs[last].Value[6]++
				return rs
			}, "want"},
			{"tombstone", func(rs records) records { rs[last].Value = nil; return rs }, "want|no int64"},
			{"unknown key", func(rs records) records { rs[last].Key = []byte("?"); return rs }, "not in the input"},
			{"wrong partition", func(rs records) records { rs[last].Partition ^= 1; return rs }, "belongs in partition"},
		} {
			t.Run(j.name+"/"+tc.name, func(t *testing.T) {
				err := verdict(j.model(n), tc.damage(slices.Clone(exact)))
				if tc.want == "" {
					if err != nil {
						t.Fatal(err)
					}
					return
				}
				if err == nil || !slices.ContainsFunc(strings.Split(tc.want, "|"), func(s string) bool { return strings.Contains(err.Error(), s) }) {
					t.Fatalf("got %v, want an error with %q", err, tc.want)
				}
			})
		}
	}
}

func TestCheckersRefuseDisorder(t *testing.T) {
	for _, j := range []job{copyJob, wordcountJob} {
		output := naive(t, j, 100)
		slices.Reverse(output)
		if err := verdict(j.model(100), output); err == nil || !strings.Contains(err.Error(), "out of order") {
			t.Errorf("%s: got %v, want an error about the order", j.name, err)
		}
	}
}

func TestCountsMaySkipAllButTheLast(t *testing.T) {
	final := make(map[string]kgo.Record)
	for _, r := range naive(t, wordcountJob, 100) {
		final[string(r.Key)] = r
	}
	if err := verdict(wordcountJob.model(100), slices.Collect(maps.Values(final))); err != nil {
		t.Fatal(err)
	}
}

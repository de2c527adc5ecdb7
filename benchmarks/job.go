package main

import "github.com/twmb/franz-go/pkg/kgo"

// jobs lists every job, in the order of the table.
var jobs = []job{copyJob, wordcountJob, countJob, regroupJob, restartJob}

// A job is the harness's half of a benchmark: what goes in, and what must come out.
type job struct {
	name   string
	inputs []input

	// records is the length of each input in the first pass: a few seconds' work for a peer.
	records int

	// model returns a checker for the first n records of each input.
	model func(n int) checker

	// measure runs the job on one side. Nil means [trial.throughput].
	measure measurer
}

// An input is an endless sequence of records, each a function of its index alone.
type input struct {
	name string

	// record appends record i to key and value, which are nil or empty.
	// A record that is given no key has a null one.
	record func(i int, key, value []byte) ([]byte, []byte)
}

// A checker compares one pass's output with what it must be.
type checker interface {
	// record takes the next committed record of its partition.
	record(r *kgo.Record) error

	// end reports what is missing after the last record.
	end() error
}

// random returns the ith number of the SplitMix64 sequence that starts at seed.
func random(seed uint64, i int) uint64 {
	z := seed + uint64(i+1)*0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

package main

// regroupJob counts keyless records by their value, one of two million, through a repartition.
var regroupJob = job{
	name: "regroup",
	inputs: []input{{name: "visitors", record: func(i int, key, value []byte) ([]byte, []byte) {
		return key, appendUser(value, randomUser(i))
	}}},
	records: 1_000_000,
	model:   countJob.model,
}

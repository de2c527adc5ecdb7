package main

import "encoding/binary"

// These jobs do nothing but write their records to a database, to show what a sink costs.
var (
	appendJob = job{
		name:    "append",
		inputs:  []input{amountsInput},
		records: 2_000_000,
		short:   true,
		database: inPostgres(`CREATE TABLE amounts (account text NOT NULL, amount bigint NOT NULL)`,
			`SELECT amount::text, account FROM amounts`),
		model: func(n int) checker {
			return &onceChecker{
				due:   allDue(n),
				id:    func(amount []byte) int { return parseID(amount, "", n) },
				value: func(dst []byte, i int) []byte { return appendUser(dst, randomUser(i)) },
			}
		},
	}
	upsertJob = job{
		name:    "upsert",
		inputs:  []input{amountsInput},
		records: 1_000_000,
		short:   true,
		database: inPostgres(`CREATE TABLE amounts (account text PRIMARY KEY, amount bigint NOT NULL)`,
			`SELECT account, int8send(amount) FROM amounts`),
		model: lastAmounts,
	}
	pebbleJob = job{
		name:     "pebble",
		inputs:   []input{amountsInput},
		records:  2_000_000,
		short:    true,
		database: inPebble,
		model:    lastAmounts,
	}
)

// amountsInput has two million keys. Each value is the record's index, as an int64.
var amountsInput = input{name: "amounts", record: func(i int, key, value []byte) ([]byte, []byte) {
	return appendUser(key, randomUser(i)), binary.BigEndian.AppendUint64(value, uint64(i))
}}

func lastAmounts(n int) checker {
	last, due := make([]uint64, users), make([]bool, users)
	for i := range n {
		user := randomUser(i)
		last[user], due[user] = uint64(i), true
	}
	return &onceChecker{
		due:   due,
		id:    func(key []byte) int { return parseID(key, userPrefix, users) },
		value: func(dst []byte, user int) []byte { return binary.BigEndian.AppendUint64(dst, last[user]) },
	}
}

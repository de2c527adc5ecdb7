package main

import "strconv"

// ledgerJob appends each transfer to a table without a unique key, and adds it to its account's balance.
var ledgerJob = job{
	name:    "ledger",
	inputs:  []input{{name: "transfers", record: transfer}},
	records: 1_000_000,
	database: inPostgres(`
		CREATE TABLE entries (id text NOT NULL, account text NOT NULL, amount bigint NOT NULL);
		CREATE TABLE balances (account text PRIMARY KEY, balance bigint NOT NULL);
		CREATE TABLE offsets (part int PRIMARY KEY, next_offset bigint NOT NULL)`, // the peer's
		`SELECT id, account || ' ' || amount FROM entries UNION ALL SELECT account, balance::text FROM balances`),
	model: bookTransfers,
}

const (
	accounts       = 10_000
	transferPrefix = "t"
)

func drawTransfer(i int) (account int, amount int64) {
	const seed = 6
	draw := random(seed, i)
	return int(draw % accounts), int64(draw>>32%20_001) - 10_000
}

func transfer(i int, key, value []byte) ([]byte, []byte) {
	account, amount := drawTransfer(i)
	value = appendID(append(value, `{"id":"`...), transferPrefix, i)
	value = strconv.AppendInt(append(value, `","amount":`...), amount, 10)
	return appendUser(key, account), append(value, '}')
}

// bookTransfers numbers the balances first, and then the entries.
func bookTransfers(n int) checker {
	balances := make([]int64, accounts)
	due := append(make([]bool, accounts), allDue(n)...)
	for i := range n {
		account, amount := drawTransfer(i)
		balances[account] += amount
		due[account] = true
	}
	return &onceChecker{
		due: due,
		id: func(key []byte) int {
			if i := parseID(key, transferPrefix, n); i >= 0 {
				return accounts + i
			}
			return parseID(key, userPrefix, accounts)
		},
		value: func(dst []byte, id int) []byte {
			if id < accounts {
				return strconv.AppendInt(dst, balances[id], 10)
			}
			account, amount := drawTransfer(id - accounts)
			return strconv.AppendInt(append(appendUser(dst, account), ' '), amount, 10)
		},
	}
}

package main

import (
	"testing"
	"time"
)

func TestReportGivesMediansAndLeads(t *testing.T) {
	const s, mib = time.Second, 1 << 20
	got := report([]row{
		{"copy", "penstock", s, []sample{{9e6, 1 * s, 9 * s, 100 * mib}, {9e6, 9 * s, 27 * s, 100 * mib}, {9e6, 3 * s, 18 * s, 100 * mib}}},
		{"copy", "peer", s, []sample{{2e6, 2 * s, 8 * s, 500 * mib}}},
		{"count", "peer", s, []sample{{1e6, 2 * s, 8 * s, 500 * mib}}},
		{"restart", "penstock", s, []sample{{elapsed: 1 * s}, {elapsed: 2 * s}}},
		{"restart", "peer", s, []sample{{elapsed: 6 * s}}},
	})
	const want = `
| Job | Commit | Side | Records/s | Penstock's lead | CPU µs/record | Penstock's lead | Peak MiB | Penstock's lead |
|---|---|---|--:|--:|--:|--:|--:|--:|
| copy | 1s | penstock | 3000000 |  | 2.00 |  | 100 |  |
| copy | 1s | peer | 1000000 | 3.00x | 4.00 | 2.00x | 500 | 5.00x |
| count | 1s | peer | 500000 |  | 8.00 |  | 500 |  |

| Job | Commit | Side | Seconds | Penstock's lead |
|---|---|---|--:|--:|
| restart | 1s | penstock | 1.50 |  |
| restart | 1s | peer | 6.00 | 4.00x |
`
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

package limits

import (
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

var workloads = map[string]workload{
	// Rows of 400 bytes that don't compress come to ten times the budget.
	"state":      {small: 40_000, full: 4_200_000, steps: remember(400), load: revisit},
	"partitions": {small: 48, full: 1000, steps: remember(100), partitions: func(n int) int { return n }, load: perPartition},
	"hot-key":    {small: 30_000, full: 1_000_000, steps: joinHalves, load: hotKey},
	"tumbling":   {small: 10_000, full: 1_000_000, steps: countIn(stream.Tumbling(time.Hour)), load: closeAtOnce(1)},
	"hopping":    {small: 5000, full: 1_000_000, steps: countIn(stream.Hopping(time.Hour, 30*time.Minute)), load: closeAtOnce(2)},
	"sessions":   {small: 5000, full: 1_000_000, steps: countIn(stream.Sessions(time.Hour)), load: closeAtOnce(1)},
	"referrers":  {small: 10_000, full: 1_000_000, steps: joinOneRow, partitions: func(int) int { return 1 }, load: referrersFirst},
	"large":      {small: 8, full: 1000, steps: growSome, load: atTheLimit},
	"garbage":    {small: 10_000, full: 4_000_000, steps: parse, load: halfGarbage},
}

var start = time.Now().Add(-24 * time.Hour).UnixMilli()

func number(n int) []byte { return strconv.AppendInt(nil, int64(n), 10) }

// scattered returns the nth of a series of keys that are in no order.
func scattered(n int) []byte { return strconv.AppendUint(nil, uint64(n+1)*0x9e3779b97f4a7c15, 36) }

// noise returns bytes that depend only on n.
func noise(n, size int) []byte {
	b, random := make([]byte, 0, size+8), rand.NewPCG(uint64(n), 1)
	for len(b) < size {
		b = binary.BigEndian.AppendUint64(b, random.Uint64())
	}
	return b[:size]
}

// remember stores a row made from each value, and answers with the start of the key's last row.
func remember(size int) func(text) text {
	rows := store.New("rows", serde.String, serde.String)
	return func(in text) text {
		return in.Process("remember", func() processor.Func[string, string, string] {
			return func(c *processor.Context[string, string], r processor.Record[string, string]) error {
				n, err := strconv.Atoi(r.Value)
				if err != nil {
					return err
				}
				last, _ := rows.Get(c, r.Key)
				rows.Put(c, r.Key, string(noise(n, size)))
				c.Emit(last[:min(len(last), 8)])
				return nil
			}
		}, rows)
	}
}

// revisit writes n keys, and then every tenth again.
func revisit(in *testenv.Loader, n int, want *tally) {
	for i := range n {
		in.Add(start, scattered(i), number(i))
		want.add(false, scattered(i), nil)
	}
	for i := 0; i < n; i += 10 {
		in.Add(start, scattered(i), number(0))
		want.add(false, scattered(i), noise(i, 8))
	}
}

func perPartition(in *testenv.Loader, n int, want *tally) {
	revisit(in, n*min(2*n, 500), want)
}

func joinHalves(in text) text {
	l, r := in.Split(func(_, v string) bool { return v[0] == 'l' })
	return l.LeftJoin(r, "halves", stream.Within(time.Hour), func(l string, r *string) (string, error) {
		if r == nil {
			return l, nil
		}
		return l + *r, nil
	})
}

// hotKey has two records meet n waiting partners, and then a tombstone drop them all.
func hotKey(in *testenv.Loader, n int, want *tally) {
	key := []byte("hot")
	for i := range n {
		value := append(append([]byte("l"), number(i)...), noise(i, 90)...)
		in.Add(start+int64(i), key, value)
		want.add(false, key, append(value, "r1"...))
		want.add(false, key, append(value, "r2"...))
	}
	end := start + int64(n)
	for _, value := range [][]byte{[]byte("r1"), []byte("r2"), nil, []byte("r3"), []byte("last")} {
		in.Add(end, key, value)
	}
	want.add(false, key, nil)
	want.add(false, key, []byte("lastr3"))
}

func countIn(windows stream.Windows) func(text) text {
	return func(in text) text {
		counts := in.Window(windows.Final()).Count("counts").Stream()
		keyed := counts.MapKey("plain", func(w stream.Windowed[string]) string { return w.Key })
		return keyed.Map(func(_ string, n int64) (string, error) { return strconv.FormatInt(n, 10), nil })
	}
}

// closeAtOnce opens n windows, so many for each key, and closes them with one record a partition.
func closeAtOnce(each int) func(*testenv.Loader, int, *tally) {
	return func(in *testenv.Loader, n int, want *tally) {
		for i := range n / each {
			in.Add(start, scattered(i), number(i))
			for range each {
				want.add(false, scattered(i), number(1))
			}
		}
		for partition := range int32(4) {
			in.AddTo(partition, time.Now().UnixMilli(), number(int(partition)), number(0))
		}
	}
}

// growSome repartitions and stores records, and makes those whose key ends in 3 a byte larger.
func growSome(in text) text {
	in = in.Repartition("shuffle", 0)
	in.Table("rows")
	return in.Map(func(k, v string) (string, error) {
		if strings.HasSuffix(k, "3") {
			v += "+"
		}
		return v, nil
	})
}

// atTheLimit writes the largest records that the manual allows. Those whose key
// ends in 7 are the largest that the broker does, and so are refused.
func atTheLimit(in *testenv.Loader, n int, want *tally) {
	for i := range n {
		key, framing := number(i), 93
		if i%10 == 7 {
			framing = wire.HeaderSize + 11
		}
		value := noise(i, wire.DefaultLimit-framing-len(key))
		in.Add(start, key, value)
		want.add(i%10 == 3 || i%10 == 7, key, value)
	}
}

func parse(in text) text {
	numbers := serde.JSON[int]()
	return remember(8)(in.Map(func(_, v string) (string, error) {
		_, err := numbers.Decode([]byte(v))
		return v, err
	}))
}

func halfGarbage(in *testenv.Loader, n int, want *tally) {
	for i := range n {
		if key := scattered(i); i%2 == 0 {
			in.Add(start, key, number(i))
			want.add(false, key, nil)
		} else {
			in.Add(start, key, noise(i, 40))
			want.add(true, key, noise(i, 40))
		}
	}
}

// joinOneRow joins every row with the one whose key is "row".
func joinOneRow(in text) text {
	right, left := in.Split(func(k, _ string) bool { return k == "row" })
	return left.Table("left").JoinForeign(right.Table("right"), "joined", func(_, _ string) (string, bool) { return "row", true },
		func(l string, r *string) (string, error) {
			if r == nil {
				return "", stream.Skip
			}
			return l + *r, nil
		}).Stream()
}

// referrersFirst ends with the right row, whose one change then has all the results.
func referrersFirst(in *testenv.Loader, n int, want *tally) {
	row := noise(0, 200)
	for i := range n {
		in.Add(start, scattered(i), number(i))
		want.add(false, scattered(i), append(number(i), row...))
	}
	in.Add(start, []byte("row"), row)
}

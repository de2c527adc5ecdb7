// The queries' many types are slow to compile, so only a run that needs them has this tag.

//go:build wide

package main

import (
	"maps"
	"time"

	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

// The package internal/nexmark says what each query means.
func init() {
	maps.Copy(kafkaJobs, map[string]func(*stream.Topology, []string, string){
		"q0": allBids, "q1": bidsInEuros, "q2": selectedBids, "q3": localSellers, "q4": averagePrices, "q5": hotItems,
		"q7": highestBids, "q8": newSellers, "q11": bidderSessions, "q17": auctionStatistics, "q20": expandedBids,
	})
}

const (
	period = 10 * time.Second
	hop    = 2 * time.Second
	grace  = 4 * time.Second
)

var (
	periods = stream.Tumbling(period).Grace(grace).Final()
	// whileActive spans all that names a person or an auction.
	whileActive = stream.Within(period).Before(time.Second).Grace(grace)
)

type bid struct {
	Auction  int64  `json:"auction"`
	Bidder   int64  `json:"bidder"`
	Price    int64  `json:"price"`
	DateTime int64  `json:"dateTime"`
	Extra    string `json:"extra"`
}

// offer is a part of a bid.
type offer struct {
	Auction int64 `json:"auction"`
	Price   int64 `json:"price"`
}

// profile is a part of a person.
type profile struct {
	Name  string `json:"name"`
	City  string `json:"city"`
	State string `json:"state"`
}

// listing is a part of an auction.
type listing struct {
	ID       int64 `json:"id"`
	Seller   int64 `json:"seller"`
	Category int64 `json:"category"`
}

type window = stream.Windowed[int64]

func byID[V any](name string) stream.Topic[int64, V] {
	return stream.NewTopic(name, serde.Int64, serde.JSON[V]())
}

func unwindowed[V any](s stream.Stream[window, V]) stream.Stream[int64, V] {
	return s.MapKey("id", func(w window) int64 { return w.Key })
}

func bySeller(auctions stream.Stream[int64, listing]) stream.Stream[int64, listing] {
	return auctions.GroupBy("by-seller", func(_ int64, a listing) int64 { return a.Seller })
}

func allBids(t *stream.Topology, inputs []string, output string) {
	t.From(byID[bid](inputs[0])).To(byID[bid](output))
}

func bidsInEuros(t *stream.Topology, inputs []string, output string) {
	t.From(byID[bid](inputs[0])).Map(func(_ int64, b bid) (bid, error) {
		b.Price = b.Price * 908 / 1000
		return b, nil
	}).To(byID[bid](output))
}

func selectedBids(t *stream.Topology, inputs []string, output string) {
	t.From(byID[offer](inputs[0])).
		Filter(func(_ int64, b offer) bool { return b.Auction%123 == 0 }).
		To(byID[offer](output))
}

func localSellers(t *stream.Topology, inputs []string, output string) {
	type suggestion struct {
		Name  string `json:"name"`
		City  string `json:"city"`
		State string `json:"state"`
		ID    int64  `json:"id"`
	}
	people := t.From(byID[profile](inputs[0])).DropTombstones().
		Filter(func(_ int64, p profile) bool { return p.State == "OR" || p.State == "ID" || p.State == "CA" })
	auctions := t.From(byID[listing](inputs[1])).
		Filter(func(_ int64, a listing) bool { return a.Category == 10 })
	people.Join(bySeller(auctions), "sellers", whileActive, func(p profile, a listing) (suggestion, error) {
		return suggestion{p.Name, p.City, p.State, a.ID}, nil
	}).To(byID[suggestion](output))
}

func averagePrices(t *stream.Topology, inputs []string, output string) {
	type terms struct {
		DateTime int64 `json:"dateTime"`
		Expires  int64 `json:"expires"`
		Category int64 `json:"category"`
	}
	type timedPrice struct {
		Price    int64 `json:"price"`
		DateTime int64 `json:"dateTime"`
	}
	type sale struct{ Category, Price int64 }
	type total struct{ Sum, Count int64 }
	type average struct {
		Final    int64 `json:"final"`
		Auctions int64 `json:"auctions"`
	}
	auctions := t.From(byID[terms](inputs[0])).Table("auctions")
	winning := t.From(byID[timedPrice](inputs[1])).Lookup(auctions, "valid", func(b timedPrice, a *terms) (sale, error) {
		if a == nil || b.DateTime < a.DateTime || b.DateTime > a.Expires {
			return sale{}, stream.Skip
		}
		return sale{a.Category, b.Price}, nil
	}).Reduce("winning", func(a, b sale) sale { return sale{a.Category, max(a.Price, b.Price)} })
	totals := winning.Regroup("totals", func(_ int64, s sale) int64 { return s.Category },
		func(t total, s sale) (total, error) { return total{t.Sum + s.Price, t.Count + 1}, nil },
		func(t total, s sale) (total, error) { return total{t.Sum - s.Price, t.Count - 1}, nil })
	totals.Map(func(_ int64, t total) (average, error) { return average{t.Sum / t.Count, t.Count}, nil }).
		To(byID[average](output))
}

// greatest returns the values with the greatest score in each window, whatever their keys.
func greatest[K, V any](s stream.Stream[K, V], windows stream.Windows, score func(V) int64) stream.Stream[window, V] {
	add := func(best []V, v V) ([]V, error) {
		switch {
		case len(best) == 0 || score(v) > score(best[0]):
			return append(best[:0], v), nil
		case score(v) == score(best[0]):
			return append(best, v), nil
		}
		return best, nil
	}
	merge := func(best, others []V) []V {
		for _, v := range others {
			best, _ = add(best, v)
		}
		return best
	}
	all := s.GroupBy("all", func(K, V) int64 { return 0 })
	return all.Window(windows).Aggregate("greatest", add, merge).Stream().FlatMap(func(_ window, best []V, emit func(V)) error {
		for _, v := range best {
			emit(v)
		}
		return nil
	})
}

func hotItems(t *stream.Topology, inputs []string, output string) {
	type item struct {
		Auction   int64 `json:"auction"`
		Num       int64 `json:"num"`
		Starttime int64 `json:"starttime"`
	}
	counts := t.From(byID[offer](inputs[0])).Window(stream.Hopping(period, hop).Grace(grace).Final()).Count("counts")
	items := counts.Stream().Map(func(w window, n int64) (item, error) { return item{w.Key, n, w.Start.UnixMilli()}, nil })
	// A final result is stamped with its window's last instant, so each hop has those of one window.
	hottest := greatest(items, stream.Tumbling(hop).Final(), func(i item) int64 { return i.Num })
	hottest.GroupBy("auction", func(_ window, i item) int64 { return i.Auction }).To(byID[item](output))
}

func highestBids(t *stream.Topology, inputs []string, output string) {
	highest := greatest(t.From(byID[bid](inputs[0])), periods, func(b bid) int64 { return b.Price })
	highest.GroupBy("auction", func(_ window, b bid) int64 { return b.Auction }).To(byID[bid](output))
}

func newSellers(t *stream.Topology, inputs []string, output string) {
	type activity struct {
		Name  string // if the person has registered
		Sells bool
	}
	type seller struct {
		ID        int64  `json:"id"`
		Name      string `json:"name"`
		Starttime int64  `json:"starttime"`
	}
	registered := t.From(byID[profile](inputs[0])).Map(func(_ int64, p profile) (activity, error) { return activity{Name: p.Name}, nil })
	sold := bySeller(t.From(byID[listing](inputs[1]))).Map(func(int64, listing) (activity, error) { return activity{Sells: true}, nil })
	both := registered.Merge(sold).Window(periods).
		Reduce("activity", func(a, b activity) activity { return activity{max(a.Name, b.Name), a.Sells || b.Sells} })
	unwindowed(both.Stream().Map(func(w window, a activity) (seller, error) {
		if a.Name == "" || !a.Sells {
			return seller{}, stream.Skip
		}
		return seller{w.Key, a.Name, w.Start.UnixMilli()}, nil
	})).To(byID[seller](output))
}

func bidderSessions(t *stream.Topology, inputs []string, output string) {
	type visit struct {
		Bidder int64 `json:"bidder"`
	}
	type session struct {
		Bidder    int64 `json:"bidder"`
		Bids      int64 `json:"bids"`
		Starttime int64 `json:"starttime"`
		Endtime   int64 `json:"endtime"`
	}
	bids := t.From(byID[visit](inputs[0])).GroupBy("by-bidder", func(_ int64, v visit) int64 { return v.Bidder })
	counts := bids.Window(stream.Sessions(period).Grace(grace).Final()).Count("sessions")
	unwindowed(counts.Stream().Map(func(w window, n int64) (session, error) {
		return session{w.Key, n, w.Start.UnixMilli(), w.End.Add(period).UnixMilli()}, nil
	})).To(byID[session](output))
}

func auctionStatistics(t *stream.Topology, inputs []string, output string) {
	type prices struct{ Count, Cheap, Dear, Least, Most, Sum int64 }
	type statistics struct {
		Auction   int64  `json:"auction"`
		Day       string `json:"day"`
		TotalBids int64  `json:"totalBids"`
		Rank1Bids int64  `json:"rank1Bids"`
		Rank2Bids int64  `json:"rank2Bids"`
		Rank3Bids int64  `json:"rank3Bids"`
		MinPrice  int64  `json:"minPrice"`
		MaxPrice  int64  `json:"maxPrice"`
		AvgPrice  int64  `json:"avgPrice"`
		SumPrice  int64  `json:"sumPrice"`
	}
	days := t.From(byID[offer](inputs[0])).Window(stream.Tumbling(24 * time.Hour).Grace(grace))
	daily := days.Aggregate("daily", func(p prices, b offer) (prices, error) {
		if p.Count == 0 || b.Price < p.Least {
			p.Least = b.Price
		}
		if b.Price < 10_000 {
			p.Cheap++
		} else if b.Price >= 1_000_000 {
			p.Dear++
		}
		p.Count, p.Most, p.Sum = p.Count+1, max(p.Most, b.Price), p.Sum+b.Price
		return p, nil
	}, nil)
	unwindowed(daily.Stream().Map(func(w window, p prices) (statistics, error) {
		return statistics{w.Key, w.Start.Format(time.DateOnly), p.Count, p.Cheap, p.Count - p.Cheap - p.Dear, p.Dear, p.Least, p.Most, p.Sum / p.Count, p.Sum}, nil
	})).To(byID[statistics](output))
}

func expandedBids(t *stream.Topology, inputs []string, output string) {
	type auction struct {
		ID          int64  `json:"id"`
		ItemName    string `json:"itemName"`
		Description string `json:"description"`
		InitialBid  int64  `json:"initialBid"`
		Reserve     int64  `json:"reserve"`
		DateTime    int64  `json:"dateTime"`
		Expires     int64  `json:"expires"`
		Seller      int64  `json:"seller"`
		Category    int64  `json:"category"`
		Extra       string `json:"extra"`
	}
	type expanded struct {
		Bid     bid     `json:"bid"`
		Auction auction `json:"auction"`
	}
	auctions := t.From(byID[auction](inputs[0])).Filter(func(_ int64, a auction) bool { return a.Category == 10 })
	auctions.Join(t.From(byID[bid](inputs[1])), "expanded", whileActive,
		func(a auction, b bid) (expanded, error) { return expanded{b, a}, nil }).
		To(byID[expanded](output))
}

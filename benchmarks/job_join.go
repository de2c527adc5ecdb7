package main

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// joinJob left-joins orders with their payments, within 10 minutes and with a minute of grace.
var joinJob = job{
	name: "join",
	inputs: []input{
		{name: "orders", record: order, time: orderTime},
		{name: "payments", record: payment, time: paymentTime, length: payments, closes: true},
	},
	records: 500_000,
	// Kafka Streams looks for unpaid orders once a second.
	settle: 2 * time.Second,
	model: func(n int) checker {
		c := &joinChecker{paid: make([]bool, n), seen: make([]bool, n)}
		for i := range payments(n) {
			c.paid[paidOrder(i)] = true
		}
		return c
	},
}

// Nine in ten of a block of orders are paid, in a shuffled order, while the next block is placed.
const (
	orderPrefix = "order-"
	orderGap    = 2400 * time.Microsecond
	blockOrders = 10_000
	blockPaid   = 9000
)

func orderTime(i int) time.Time { return epoch.Add(time.Duration(i) * orderGap) }

func paymentTime(i int) time.Time { return orderTime(blockOrders + i*blockOrders/blockPaid) }

func payments(orders int) int { return orders / blockOrders * blockPaid }

func paidOrder(payment int) int {
	const stride = 7919 // shares no factor with blockOrders, so no order is paid twice
	return payment/blockPaid*blockOrders + payment%blockPaid*stride%blockOrders
}

// amounts returns an order's amount and its payment's. They differ, so that a mix-up shows.
func amounts(order int) (due, paid int64) {
	const seed = 5
	due = int64(random(seed, order)%10_000) + 2
	return due, due - 1
}

func order(i int, key, value []byte) ([]byte, []byte) {
	due, _ := amounts(i)
	return appendID(key, orderPrefix, i), append(appendAmount(value, due), '}')
}

func payment(i int, key, value []byte) ([]byte, []byte) {
	id := paidOrder(i)
	_, paid := amounts(id)
	return appendID(key, orderPrefix, id), append(appendAmount(value, paid), '}')
}

func appendAmount(dst []byte, amount int64) []byte {
	return strconv.AppendInt(append(dst, `{"amount":`...), amount, 10)
}

// A joinChecker wants one result for each order.
type joinChecker struct {
	paid, seen []bool
	want       []byte
}

func (c *joinChecker) record(r *kgo.Record) error {
	id := parseID(r.Key, orderPrefix, len(c.seen))
	if id < 0 {
		return fmt.Errorf("key %q is not in the input", r.Key)
	}
	if c.seen[id] {
		return fmt.Errorf("key %q is repeated, with %q", r.Key, r.Value)
	}
	c.seen[id] = true
	due, paid := amounts(id)
	c.want = append(appendAmount(c.want[:0], due), `,"paid":`...)
	if c.paid[id] {
		c.want = append(strconv.AppendInt(c.want, paid, 10), '}')
	} else {
		c.want = append(c.want, "null}"...)
	}
	if !bytes.Equal(r.Value, c.want) {
		return fmt.Errorf("got %q = %q, want %q", r.Key, r.Value, c.want)
	}
	return checkPartition(r)
}

func (c *joinChecker) end() error {
	if id := slices.Index(c.seen, false); id >= 0 {
		return fmt.Errorf("order %d is missing (paid: %t)", id, c.paid[id])
	}
	return nil
}

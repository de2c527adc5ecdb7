package child

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// FreeAddrs returns n different loopback addresses, as host:port, that nothing
// listens on.
//
// The ports lie below the range that the kernel hands out. One from that range
// could go to any outgoing connection while its server starts or restarts.
func FreeAddrs(n int) ([]string, error) {
	const low, high, maxFailures = 10000, 32768, 100
	var addrs []string
	for failures := 0; len(addrs) < n; {
		addr := net.JoinHostPort("127.0.0.1", strconv.Itoa(low+rand.IntN(high-low)))
		l, err := net.Listen("tcp", addr)
		if err != nil {
			if failures++; failures == maxFailures {
				return nil, fmt.Errorf("find a free port: %w", err)
			}
			continue
		}
		defer l.Close() // held until all are chosen, so that they differ
		addrs = append(addrs, addr)
	}
	return addrs, nil
}

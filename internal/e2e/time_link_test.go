package e2e

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-go/penstock/stream"
)

// A link is a proxy that shows each broker as two. The twin leads the chosen
// partitions, and its answers to fetches are slow.
type link struct {
	brokers []string // to start from
	// delay is what each slow answer takes, before the time for its bytes.
	delay          time.Duration
	bytesPerSecond int
	isSlow         func(topic string, partition int32) bool

	ports map[int32]int32 // by node
	// shut holds slow answers up for as long as it is locked.
	shut    sync.RWMutex
	running sync.WaitGroup
}

const twinOffset = 1000

// connect puts l in front of the rig's brokers.
func (r *rig) connect(l *link) *link {
	nodes, err := r.admin.ListBrokers(r.Context())
	r.check(err)
	ctx, cancel := context.WithCancel(context.Background())
	r.Cleanup(func() { cancel(); l.running.Wait() })
	l.ports = map[int32]int32{}
	for _, node := range nodes {
		for _, id := range []int32{node.NodeID, node.NodeID + twinOffset} {
			listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
			r.check(err)
			context.AfterFunc(ctx, func() { _ = listener.Close() })
			l.ports[id], l.brokers = int32(listener.Addr().(*net.TCPAddr).Port), append(l.brokers, listener.Addr().String())
			l.running.Go(func() {
				for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
					l.running.Go(func() {
						l.relay(ctx, client, net.JoinHostPort(node.Host, strconv.Itoa(int(node.Port))), id != node.NodeID)
					})
				}
			})
		}
	}
	return l
}

func (l *link) use(c *stream.Config) { c.Brokers = l.brokers }

func (l *link) relay(ctx context.Context, client net.Conn, address string, slow bool) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = client.Close() })
	broker, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = broker.Close() })

	asked := make(chan [2]int16, 1024) // the key and version of each request
	l.running.Go(func() {
		defer hangUp()
		forward(broker, client, func(request []byte) []byte {
			key, version := int16(binary.BigEndian.Uint16(request)), int16(binary.BigEndian.Uint16(request[2:]))
			asked <- [2]int16{key, version}
			return hideTwins(request, kmsg.Key(key), version)
		})
	})
	forward(client, broker, func(answer []byte) []byte {
		switch request := <-asked; {
		case request[0] == kmsg.Metadata.Int16():
			return l.redirect(answer, request[1])
		case request[0] == kmsg.Fetch.Int16() && slow:
			l.shut.RLock()
			defer l.shut.RUnlock()
			time.Sleep(l.delay + time.Duration(len(answer))*time.Second/time.Duration(l.bytesPerSecond))
		}
		return answer
	})
}

// forward passes Kafka's frames through edit, until either end hangs up.
func forward(to io.Writer, from io.Reader, edit func([]byte) []byte) {
	var frame []byte
	for size := int32(0); binary.Read(from, binary.BigEndian, &size) == nil; {
		frame = slices.Grow(frame[:0], int(size))[:size]
		if _, err := io.ReadFull(from, frame); err != nil {
			return
		}
		edited := edit(frame)
		if _, err := (&net.Buffers{binary.BigEndian.AppendUint32(nil, uint32(len(edited))), edited}).WriteTo(to); err != nil {
			return
		}
	}
}

// hideTwins takes out of a request what would tell the broker of its twin.
func hideTwins(request []byte, key kmsg.Key, version int16) []byte {
	if key == kmsg.ApiVersions && version >= 5 {
		// It ends with the node that the client means to reach, and no tags.
		node := request[len(request)-5:]
		binary.BigEndian.PutUint32(node, uint32(int32(binary.BigEndian.Uint32(node))%twinOffset))
	}
	if key != kmsg.CreateTopics {
		return request
	}
	header := 11 + int(binary.BigEndian.Uint16(request[8:])) // with the client's id, and no tags
	create := kmsg.CreateTopicsRequest{Version: version}
	if err := create.ReadFrom(request[header:]); err != nil {
		panic(err)
	}
	for i := range create.Topics {
		create.Topics[i].ReplicationFactor = -1
	}
	return create.AppendTo(request[:header:header])
}

// redirect rewrites an answer to a Metadata request.
func (l *link) redirect(answer []byte, version int16) []byte {
	const header = 5 // a correlation id, and no tags
	m := kmsg.MetadataResponse{Version: version}
	if err := m.ReadFrom(answer[header:]); err != nil {
		panic(err)
	}
	m.Brokers = nil
	for id, port := range l.ports {
		m.Brokers = append(m.Brokers, kmsg.MetadataResponseBroker{NodeID: id, Host: "127.0.0.1", Port: port})
	}
	for _, topic := range m.Topics {
		for i, p := range topic.Partitions {
			if topic.Topic != nil && p.Leader >= 0 && l.isSlow(*topic.Topic, p.Partition) {
				topic.Partitions[i].Leader += twinOffset
			}
		}
	}
	return m.AppendTo(answer[:header:header])
}

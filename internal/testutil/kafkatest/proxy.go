package kafkatest

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// Proxy is a TCP proxy for brokers. It replaces the addresses of brokers on the same host in responses, so that clients
// keep using the proxy.
type Proxy struct {
	Addr string // the listen address for the first broker
	// Delay, a time.Duration, is added to each round trip.
	Delay atomic.Int64
	// Requests counts the requests that the proxy has received.
	Requests atomic.Int64
	// DropResponses is the number of subsequent produce requests whose connection is closed instead of forwarding the
	// response.
	DropResponses atomic.Int64
	// blockedMember, if set, is a consumer group member ID whose requests close their connection.
	blockedMember atomic.Pointer[string]

	listeners []brokerListener

	mu            sync.Mutex
	connectionCtx context.Context // cancelled by Disconnect
	disconnect    context.CancelFunc
}

// brokerListener is the proxy's listener for one broker.
type brokerListener struct {
	net.Listener
	broker                      string
	brokerAddress, proxyAddress []byte // nil if they are on different hosts
}

// NewProxy listens on addr for the first broker, and on free loopback ports for the others. It starts connected.
func NewProxy(addr string, brokers ...string) (*Proxy, error) {
	p := new(Proxy)
	p.Reconnect()
	for _, broker := range brokers {
		listener, err := net.Listen("tcp", addr)
		if err != nil {
			p.Close()
			return nil, err
		}
		l := brokerListener{Listener: listener, broker: broker}
		brokerAddress, proxyAddress := encodeAddress(broker), encodeAddress(l.Addr().String())
		const portBytes = 4
		if bytes.Equal(brokerAddress[:len(brokerAddress)-portBytes], proxyAddress[:len(proxyAddress)-portBytes]) {
			l.brokerAddress, l.proxyAddress = brokerAddress, proxyAddress
		}
		p.listeners, addr = append(p.listeners, l), "127.0.0.1:0"
	}
	p.Addr = p.listeners[0].Addr().String()
	for _, l := range p.listeners {
		go p.acceptConnections(l)
	}
	return p, nil
}

func (p *Proxy) acceptConnections(l brokerListener) {
	for {
		client, err := l.Accept()
		if err != nil {
			return
		}
		go p.serveConnection(client, l.broker)
	}
}

// encodeAddress returns addr as Kafka's protocol encodes it: the host, then a 32-bit port.
func encodeAddress(addr string) []byte {
	host, port, _ := net.SplitHostPort(addr) // an invalid address fails when it is dialled
	portNumber, _ := strconv.Atoi(port)
	return binary.BigEndian.AppendUint32([]byte(host), uint32(portNumber))
}

// Disconnect closes all connections, and closes new ones until Reconnect is called.
func (p *Proxy) Disconnect() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.disconnect()
}

// Reconnect allows new connections.
func (p *Proxy) Reconnect() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.connectionCtx, p.disconnect = context.WithCancel(context.Background())
}

// BlockMember partitions one group member from its coordinator until unblock is called. Requests that do not contain
// memberID are forwarded.
func (p *Proxy) BlockMember(memberID string) (unblock func()) {
	p.blockedMember.Store(&memberID)
	return func() { p.blockedMember.Store(nil) }
}

// FindOwner returns the ID of the group's member that has partitions, or "".
func FindOwner(ctx context.Context, admin *kadm.Client, group string) string {
	groups, _ := admin.DescribeGroups(ctx, group) // empty after an error
	for _, member := range groups[group].Members {
		if assignment, ok := member.Assigned.AsConsumer(); ok && len(assignment.Topics) > 0 {
			return member.MemberID
		}
	}
	return ""
}

// Close closes the listeners and all connections.
func (p *Proxy) Close() {
	for _, l := range p.listeners {
		_ = l.Close()
	}
	p.Disconnect()
}

type frame struct {
	bytes      []byte
	receivedAt time.Time
}

func (p *Proxy) serveConnection(client net.Conn, brokerAddr string) {
	defer client.Close()
	p.mu.Lock()
	ctx, closeConnections := context.WithCancel(p.connectionCtx)
	p.mu.Unlock()
	defer closeConnections()
	broker, err := new(net.Dialer).DialContext(ctx, "tcp", brokerAddr)
	if err != nil {
		return
	}
	defer broker.Close()

	var dropsNextResponse atomic.Bool
	go copyFrames(client, broker, closeConnections, func(request frame) []byte {
		p.Requests.Add(1)
		member := p.blockedMember.Load()
		if ctx.Err() != nil || member != nil && bytes.Contains(request.bytes, []byte(*member)) {
			return nil
		}
		const produceKey = 0
		isProduce := binary.BigEndian.Uint16(request.bytes[4:]) == produceKey
		if isProduce && p.DropResponses.Load() > 0 && p.DropResponses.Add(-1) >= 0 {
			dropsNextResponse.Store(true)
		}
		time.Sleep(time.Until(request.receivedAt.Add(time.Duration(p.Delay.Load()))))
		return request.bytes
	})
	go copyFrames(broker, client, closeConnections, func(response frame) []byte {
		if dropsNextResponse.Load() {
			return nil
		}
		for _, l := range p.listeners {
			response.bytes = bytes.ReplaceAll(response.bytes, l.brokerAddress, l.proxyAddress)
		}
		return response.bytes
	})
	<-ctx.Done()
}

// copyFrames forwards frames, and calls closeConnections after an error or if transform returns nil. It reads ahead, so
// that delays do not accumulate over pipelined requests.
func copyFrames(source io.Reader, destination io.Writer, closeConnections func(), transform func(frame) []byte) {
	frames := make(chan frame, 16)
	go func() {
		defer close(frames)
		for r := bufio.NewReader(source); ; {
			size, err := r.Peek(4)
			if err != nil {
				return
			}
			b := make([]byte, 4+binary.BigEndian.Uint32(size))
			if _, err := io.ReadFull(r, b); err != nil {
				return
			}
			frames <- frame{b, time.Now()}
		}
	}()
	for f := range frames {
		if b := transform(f); b == nil {
			closeConnections()
		} else if _, err := destination.Write(b); err != nil {
			closeConnections()
		}
	}
	closeConnections()
}

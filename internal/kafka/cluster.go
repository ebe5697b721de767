package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkasink-dev/sink/internal/kafka/auth"
	"github.com/kafkasink-dev/sink/internal/netutil"
)

const (
	// ClientID identifies this product in brokers' logs and quotas.
	ClientID = "kafkasink"
	// BrokerTimeout is how long a broker may process a request.
	BrokerTimeout = 5 * time.Second
	// NetworkTimeout is how long a client waits for a response.
	NetworkTimeout = BrokerTimeout + 3*time.Second

	dialTimeout = 3 * time.Second
)

// Cluster configures both Kafka clients for one cluster and identity.
type Cluster struct {
	ctx              context.Context
	bootstrapServers []string
	authenticator    *auth.Authenticator
}

// NewCluster returns the cluster at bootstrapServers. Cancelling ctx closes all of its connections.
func NewCluster(ctx context.Context, bootstrapServers []string, credentials auth.Credentials) *Cluster {
	return &Cluster{
		ctx: ctx, bootstrapServers: bootstrapServers, authenticator: auth.NewAuthenticator(ctx, credentials),
	}
}

// Context returns the context that bounds the cluster's connections.
func (c *Cluster) Context() context.Context { return c.ctx }

// BootstrapServers returns the addresses as host:port.
func (c *Cluster) BootstrapServers() []string { return c.bootstrapServers }

// String returns the bootstrap servers, separated by commas.
func (c *Cluster) String() string { return strings.Join(c.bootstrapServers, ",") }

// NewClient returns a franz-go client that connects on first use, and closes
// when ctx or the cluster's context is cancelled. options override the defaults.
func (c *Cluster) NewClient(ctx context.Context, options ...kgo.Opt) (*kgo.Client, error) {
	ctx, cancel := context.WithCancel(ctx)
	defaults := []kgo.Opt{
		kgo.SeedBrokers(c.bootstrapServers...), kgo.ClientID(ClientID),
		kgo.WithContext(ctx), kgo.Dialer(c.dialWithTLS),
		kgo.RequestTimeoutOverhead(NetworkTimeout), kgo.RetryTimeout(BrokerTimeout), kgo.RetryBackoffFn(getRetryDelay),
		kgo.MetadataMinAge(250 * time.Millisecond), kgo.DisableClientMetrics(),
	}
	client, err := kgo.NewClient(slices.Concat(defaults, c.authenticator.ClientOptions(), options)...)
	if err != nil {
		cancel()
		return nil, err
	}
	stop := context.AfterFunc(c.ctx, cancel)
	context.AfterFunc(ctx, func() {
		stop()
		client.Close()
	})
	return client, nil
}

func getRetryDelay(attemptCount int) time.Duration {
	return min(time.Second, 10*time.Millisecond<<min(attemptCount, 10))
}

// NewSaramaConfig returns the connection settings for Sarama. Cancelling ctx closes the connections.
func (c *Cluster) NewSaramaConfig(ctx context.Context) *sarama.Config {
	config := sarama.NewConfig()
	config.ClientID = ClientID
	config.Version = sarama.V2_8_0_0 // a maximum: Sarama lowers it to what each broker supports
	config.Net.ReadTimeout, config.Net.WriteTimeout = NetworkTimeout, NetworkTimeout
	config.Net.MaxOpenRequests = 1
	config.Net.Proxy.Enable, config.Net.Proxy.Dialer = true, contextDialer{ctx}
	config.Metadata.Full = false
	config.Metadata.AllowAutoTopicCreation = false
	config.Metadata.RefreshFrequency = 0
	c.authenticator.ConfigureSarama(config)
	return config
}

// ClassifyError wraps the error of a request that got no response in ErrCredentials or ErrUnreachable.
func (c *Cluster) ClassifyError(err error) error {
	if diagnosis := c.authenticator.DiagnoseError(err); diagnosis != "" {
		return fmt.Errorf("%w at %s: %s in the Secret: %w", ErrCredentials, c, diagnosis, err)
	}
	_, closedEarly := errors.AsType[*kgo.ErrFirstReadEOF](err)
	if opErr, ok := errors.AsType[*net.OpError](err); ok && opErr.Source != nil {
		err = opErr.Err // without the local port, which would make each failure a new log message
	}
	if strings.Contains(err.Error(), "tls alert record") { // franz-go has no type for this error
		return fmt.Errorf(`%w at %s: the listener requires TLS: check "protocol"`, ErrUnreachable, c)
	}
	if closedEarly || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) {
		return fmt.Errorf(`%w at %s: the connection was closed, as by a listener that requires another "protocol"`,
			ErrUnreachable, c)
	}
	return fmt.Errorf("%w at %s: %w", ErrUnreachable, c, err)
}

func dialBroker(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return netutil.WrapConn(conn), nil
}

func (c *Cluster) dialWithTLS(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := dialBroker(ctx, network, address)
	config := c.authenticator.TLSConfig()
	if err != nil || config == nil {
		return conn, err
	}
	config = config.Clone()
	config.ServerName, _, _ = net.SplitHostPort(address) // the dial has validated it
	ctx, cancel := context.WithTimeout(ctx, NetworkTimeout)
	defer cancel()
	tlsConn := tls.Client(conn, config)
	if err := tlsConn.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return tlsConn, nil
}

// contextDialer closes its connections when ctx is cancelled, because Sarama cannot cancel a request.
type contextDialer struct{ ctx context.Context }

func (d contextDialer) Dial(network, address string) (net.Conn, error) {
	conn, err := dialBroker(d.ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &contextConn{conn, context.AfterFunc(d.ctx, func() { _ = conn.Close() })}, nil
}

type contextConn struct {
	net.Conn
	stopAfterFunc func() bool
}

func (c *contextConn) Close() error {
	c.stopAfterFunc()
	return c.Conn.Close()
}

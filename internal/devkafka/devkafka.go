// Package devkafka runs an embedded fake Kafka, for the demo and
// for development. It has one broker and no replication.
package devkafka

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/gofrs/flock"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkasink-dev/sink/internal/wait"
)

const startTimeout, pollInterval = 30 * time.Second, 50 * time.Millisecond

// Broker is the development broker of one data directory.
type Broker struct {
	Addr string

	cluster *kfake.Cluster // nil if another process runs it
	lock    *flock.Flock
}

// Open starts the broker whose data is in dir, or connects to it if another process runs it.
func Open(ctx context.Context, dir string) (*Broker, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	b := &Broker{lock: flock.New(filepath.Join(dir, "lock"))}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	var err error
	isOpen := wait.PollUntil(ctx, backoff.NewConstantBackOff(pollInterval), startTimeout, func() (isDone bool) {
		isDone, err = b.startOrConnect(ctx, dir)
		return isDone || err != nil
	})
	switch {
	case err != nil:
		return nil, err
	case !isOpen:
		return nil, fmt.Errorf("another process has locked %s, but its broker accepts no connection at %q", dir, b.Addr)
	}
	return b, nil
}

// startOrConnect returns false and no error if another process has the lock and does not listen yet.
func (b *Broker) startOrConnect(ctx context.Context, dir string) (isOpen bool, err error) {
	isLocked, err := b.lock.TryLock()
	if err != nil {
		return false, err
	}
	addrFile := filepath.Join(dir, "address")
	previousAddr, _ := os.ReadFile(addrFile) // the file is missing before the first start
	b.Addr = string(previousAddr)
	if isLocked {
		return true, b.startCluster(filepath.Join(dir, "data"), addrFile)
	}
	if conn, err := new(net.Dialer).DialContext(ctx, "tcp", b.Addr); err == nil {
		return true, conn.Close()
	}
	return false, nil
}

// startCluster reuses the previous address if it is free, so that commands in a shell's history keep working.
func (b *Broker) startCluster(dataDir, addrFile string) (err error) {
	b.cluster, err = kfake.NewCluster(kfake.NumBrokers(1), kfake.DefaultNumPartitions(1), kfake.DataDir(dataDir),
		kfake.ListenFn(func(network, anyPort string) (net.Listener, error) {
			if b.Addr != "" {
				if l, err := net.Listen(network, b.Addr); err == nil {
					return l, nil
				}
			}
			return net.Listen(network, anyPort)
		}))
	if err == nil {
		b.cluster.ControlKey(kmsg.DeleteRecords.Int16(), keepLastRecord)
		b.Addr = b.cluster.ListenAddrs()[0]
		err = os.WriteFile(addrFile, []byte(b.Addr), 0o600)
	}
	if err != nil {
		b.Close()
	}
	return err
}

// keepLastRecord lowers each offset of a DeleteRecords request by 1. After a restart, kfake
// resets an empty partition to offset 0 under the same topic ID, and a Relay's committed
// offset would then skip new events.
func keepLastRecord(request kmsg.Request) (_ kmsg.Response, _ error, isHandled bool) { //nolint:revive // kfake's type
	for _, topic := range request.(*kmsg.DeleteRecordsRequest).Topics {
		for i, p := range topic.Partitions {
			if p.Offset > 0 {
				topic.Partitions[i].Offset--
			}
		}
	}
	return nil, nil, false
}

// Close stops the broker if this process runs it.
func (b *Broker) Close() {
	if b.cluster != nil {
		b.cluster.Close()
	}
	_ = b.lock.Close()
}

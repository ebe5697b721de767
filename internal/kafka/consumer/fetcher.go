// Package consumer fetches records, and manages consumer group membership, commits and locks.
package consumer

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
)

// These bound one record batch, which cannot be decoded in parts. A decoded record uses about 300 bytes.
const (
	maxDecompressedBatchBytes = 64 << 20
	maxBatchRecords           = 200_000
)

// ErrOffsetOutOfRange means that the partition no longer has, or never had, the offset.
var ErrOffsetOutOfRange = kerr.OffsetOutOfRange

// ErrBatchTooLarge means that a record batch exceeds a limit.
var ErrBatchTooLarge = fmt.Errorf("a record batch has more than %d records, or is larger than %d MiB when decompressed",
	maxBatchRecords, maxDecompressedBatchBytes>>20)

var errFetchLimit = errors.New("the fetch has reached its limit on decompressed bytes")

// Fetcher reads committed records at offsets that its caller manages. It has its own connection to each
// leader. A broker processes one request of a connection at a time, so each long poll needs its own Fetcher.
type Fetcher struct {
	ctx   context.Context
	topic *admin.Topic

	mu      sync.Mutex
	clients map[string]*kgo.Client // by broker address
}

// NewFetcher returns a Fetcher whose connections close when ctx is cancelled.
func NewFetcher(ctx context.Context, topic *admin.Topic) *Fetcher {
	return &Fetcher{ctx: ctx, topic: topic, clients: map[string]*kgo.Client{}}
}

// FetchRequest selects records of one partition.
type FetchRequest struct {
	// TopicID makes the fetch fail if the topic was recreated.
	TopicID   kafka.TopicID
	Partition int32
	Offset    int64
	// LeaderEpoch makes the fetch fail if the partition has another leader epoch, unless it is kafka.NoEpoch.
	LeaderEpoch int32
	// MaxBytes limits both the fetched and the decompressed bytes. The last batch may exceed it.
	MaxBytes int
	// MaxWait is how long to wait for records at the end of the partition.
	MaxWait time.Duration
}

// FetchResult is the response to a FetchRequest.
type FetchResult struct {
	Records []kafka.Record
	// NextOffset skips transaction markers, aborted records and compaction gaps.
	NextOffset int64
	// StoredBytes is the size of the records on the broker's disk.
	StoredBytes int64
}

// Fetch returns the records from request.Offset on. After an error, refresh the topic's metadata.
func (f *Fetcher) Fetch(ctx context.Context, request FetchRequest) (FetchResult, error) {
	result := FetchResult{NextOffset: request.Offset}
	client, err := f.getLeaderClient(request.Partition)
	if err != nil {
		return result, err
	}
	response, err := f.sendFetch(ctx, client, request)
	if err != nil {
		return result, err
	}
	allowed := trimBatches(response.RecordBatches)
	if len(allowed) == 0 && len(response.RecordBatches) > 0 {
		return result, fmt.Errorf("partition %d, offset %d: %w", request.Partition, request.Offset, ErrBatchTooLarge)
	}
	response.RecordBatches = allowed
	options := kgo.ProcessFetchPartitionOpts{
		Topic: f.topic.Name, Partition: request.Partition, Offset: request.Offset, IsolationLevel: kgo.ReadCommitted(),
	}
	decompressor := &limitedDecompressor{client.OptValue(kgo.WithDecompressor).(kgo.Decompressor), request.MaxBytes}
	fetched, nextOffset := kgo.ProcessFetchPartition(options, response, decompressor, func(batch kgo.FetchBatchMetrics) {
		if batch.NumRecords > 0 {
			const batchHeaderBytes = 61
			result.StoredBytes += int64(batch.CompressedBytes + batchHeaderBytes)
		}
	})
	switch {
	case nextOffset > request.Offset: // an error in a later batch recurs in the next fetch
	case errors.Is(fetched.Err, kerr.TopicAuthorizationFailed):
		return result, admin.NewDeniedError(f.topic.Name, "Read")
	case errors.Is(fetched.Err, kgo.ErrMaxDecompress):
		return result, fmt.Errorf("partition %d, offset %d: %w", request.Partition, request.Offset, ErrBatchTooLarge)
	case fetched.Err != nil:
		return result, fetched.Err
	}
	result.Records, result.NextOffset = convertRecords(fetched.Records), nextOffset
	return result, nil
}

// getLeaderClient uses the leader as the seed of a client, which then needs no metadata or second connection.
func (f *Fetcher) getLeaderClient(partition int32) (*kgo.Client, error) {
	leader, err := f.topic.State().GetLeader(partition)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if client := f.clients[leader.Address]; client != nil {
		return client, nil
	}
	client, err := f.topic.Client().NewClient(f.ctx, kgo.SeedBrokers(leader.Address), kgo.MetadataMaxAge(time.Hour),
		kgo.MaxDecompressBatchBytes(maxDecompressedBatchBytes))
	if err == nil {
		f.clients[leader.Address] = client
	}
	return client, err
}

func (f *Fetcher) sendFetch(
	ctx context.Context, client *kgo.Client, r FetchRequest,
) (*kmsg.FetchResponseTopicPartition, error) {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset = r.Partition, r.Offset
	partition.CurrentLeaderEpoch, partition.PartitionMaxBytes = r.LeaderEpoch, int32(r.MaxBytes)
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID, request.IsolationLevel, request.SessionEpoch = -1, 1, -1 // a consumer, read committed, no session
	request.MinBytes, request.MaxBytes, request.MaxWaitMillis = 1, int32(r.MaxBytes), int32(r.MaxWait.Milliseconds())
	request.Topics = []kmsg.FetchRequestTopic{
		{Topic: f.topic.Name, TopicID: r.TopicID, Partitions: []kmsg.FetchRequestTopicPartition{partition}},
	}
	for {
		response, err := request.RequestWith(ctx, client.SeedBrokers()[0])
		switch {
		case err != nil:
			return nil, err
		case response.ErrorCode != 0:
			return nil, kerr.ErrorForCode(response.ErrorCode)
		case len(response.Topics) == 1 && len(response.Topics[0].Partitions) == 1:
			return &response.Topics[0].Partitions[0], nil
		case response.ThrottleMillis == 0: // over a quota the response is empty, and franz-go delays the next request
			return nil, errors.New("the fetch response omits the partition")
		}
	}
}

// trimBatches returns the batches before the first one with too many records. franz-go limits only bytes.
func trimBatches(batches []byte) []byte {
	const lengthEnd = 12 // a batch's Length excludes its first offset and that field
	var batch kmsg.RecordBatch
	for rest := batches; batch.ReadFrom(rest) == nil && batch.Magic == 2 && batch.Length > 0; {
		if batch.NumRecords > maxBatchRecords {
			return batches[:len(batches)-len(rest)]
		}
		rest = rest[lengthEnd+batch.Length:]
	}
	return batches
}

// decompressionSemaphore bounds the decoders in use, each of which retains a window of several MiB.
var decompressionSemaphore = make(chan struct{}, runtime.GOMAXPROCS(0))

// limitedDecompressor fails once remainingBytes are used, which ends the parsing of a response.
type limitedDecompressor struct {
	decompressor   kgo.Decompressor
	remainingBytes int
}

func (d *limitedDecompressor) Decompress(batch []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if d.remainingBytes <= 0 {
		return nil, errFetchLimit
	}
	decompressionSemaphore <- struct{}{}
	defer func() { <-decompressionSemaphore }()
	records, err := d.decompressor.Decompress(batch, codec)
	d.remainingBytes -= len(records)
	return records, err
}

// convertRecords stores all headers in one allocation. Consecutive records share their equal header keys.
func convertRecords(fetched []*kgo.Record) []kafka.Record {
	headerCount := 0
	for _, record := range fetched {
		headerCount += len(record.Headers)
	}
	records, unusedHeaders := make([]kafka.Record, len(fetched)), make([]cloudevent.Header, headerCount)
	var previous []cloudevent.Header
	for i, record := range fetched {
		headers := slices.Clip(unusedHeaders[:len(record.Headers)])
		for j, header := range record.Headers {
			headers[j].Value = header.Value
			if j < len(previous) && string(previous[j].Key) == header.Key {
				headers[j].Key = previous[j].Key
			} else {
				headers[j].Key = slices.Clip([]byte(header.Key))
			}
		}
		records[i] = kafka.Record{
			Offset: record.Offset, LeaderEpoch: record.LeaderEpoch, Timestamp: record.Timestamp,
			Key: record.Key, Headers: headers, Body: record.Value,
		}
		previous, unusedHeaders = headers, unusedHeaders[len(headers):]
	}
	return records
}

package operations

import (
	"context"

	"github.com/kafkasink-dev/sink/internal/dlq"
)

// Principal is the identity of a caller.
type Principal struct {
	// Name is recorded as the actor of outcome records.
	Name string
}

// Service has one method for each operator use case. The CLI and the console only parse its input and format its
// output. Each method loads the resources again. It is safe for concurrent use.
type Service struct {
	loadInventory Loader
}

// NewService returns a Service for the resources that loadInventory returns.
func NewService(loadInventory Loader) *Service { return &Service{loadInventory} }

// Query selects dead letters of one sink.
type Query struct {
	// SinkName is namespace/name, a unique name, or "" if there is only one sink.
	SinkName string
	Filter   dlq.Filter
	// OnProgress, if set, is called periodically during a scan, with counts of offsets.
	OnProgress func(scannedCount, totalCount int64)
}

// CheckResources returns an error if the resources cannot be loaded.
func (s *Service) CheckResources(ctx context.Context, _ Principal) error {
	_, err := s.loadInventory(ctx)
	return err
}

func (s *Service) findSink(ctx context.Context, name string) (*Sink, error) {
	inventory, err := s.loadInventory(ctx)
	if err != nil {
		return nil, err
	}
	return inventory.FindSink(name)
}

// openSnapshot returns a snapshot of the query's sink. Its connections close when ctx is cancelled.
func (s *Service) openSnapshot(ctx context.Context, query Query) (*dlq.Snapshot, error) {
	sink, err := s.findSink(ctx, query.SinkName)
	if err != nil {
		return nil, err
	}
	return sink.openSnapshot(ctx, query.OnProgress)
}

func (s *Sink) openSnapshot(ctx context.Context, onProgress func(int64, int64)) (*dlq.Snapshot, error) {
	client, err := s.getClient()
	if err != nil {
		return nil, err
	}
	log, err := dlq.OpenLog(ctx, client.NewTopic(s.TopicName, nil))
	if err != nil {
		return nil, err
	}
	return &dlq.Snapshot{Log: log, OnProgress: onProgress}, nil
}

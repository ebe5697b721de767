package admin

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/wait"
)

// ErrCreationPending is what a SpecFunc returns if another replica will create the topic.
var ErrCreationPending = errors.New("is about to be created")

// initialState is every Topic's state before its first refresh.
var initialState = &TopicState{MetadataErr: errors.New("no response from Kafka yet"), Settings: defaultSettings}

const (
	// These intervals limit the request rate, however many writes fail.
	minRefreshInterval = 50 * time.Millisecond
	minCreateInterval  = time.Second
	// maxInitialRefreshes, which last about one second, lets brokers receive the metadata of a new topic.
	maxInitialRefreshes = 20
)

// SpecFunc returns the settings with which to create a missing topic.
type SpecFunc func() (TopicSpec, error)

// Topic caches one topic's metadata.
type Topic struct {
	Name    string
	client  *Client
	getSpec SpecFunc

	state        atomic.Pointer[TopicState]
	initialized  chan struct{} // closed after the first refresh
	refreshCount atomic.Int64

	mu          sync.Mutex
	refreshing  bool
	nextRefresh chan struct{} // closed by a refresh that has not started yet

	// Only runRefreshLoop uses these.
	refreshedAt, createdAt time.Time
	createErr              error
}

// NewTopic returns an empty metadata cache. If getSpec is not nil, each refresh creates the topic if it is missing.
func (c *Client) NewTopic(name string, getSpec SpecFunc) *Topic {
	t := &Topic{Name: name, client: c, getSpec: getSpec, initialized: make(chan struct{})}
	t.state.Store(initialState)
	return t
}

// Client returns the client of the topic's cluster.
func (t *Topic) Client() *Client { return t.client }

// State returns the cached metadata without blocking.
func (t *Topic) State() *TopicState { return t.state.Load() }

// Refresh returns metadata that was requested after the call. If ctx is
// cancelled first, it returns the cached metadata with that as its MetadataErr.
func (t *Topic) Refresh(ctx context.Context) *TopicState {
	select {
	case <-t.RequestRefresh():
		return t.State()
	case <-ctx.Done():
		state := *t.State()
		state.MetadataErr = fmt.Errorf("%w at %s: %w", kafka.ErrUnreachable, t.client, ctx.Err())
		return &state
	}
}

// RefreshWithTimeout is Refresh for callers that have no context.
func (t *Topic) RefreshWithTimeout(timeout time.Duration) {
	select {
	case <-t.RequestRefresh():
	case <-time.After(timeout):
	}
}

// WaitForInitialMetadata is State, but waits for the first refresh, so that no write is rejected just after startup.
func (t *Topic) WaitForInitialMetadata(ctx context.Context) *TopicState {
	if state := t.State(); state != initialState {
		return state
	}
	select {
	case <-t.initialized:
	case <-t.RequestRefresh():
	case <-time.After(kafka.NetworkTimeout):
	case <-ctx.Done():
	}
	return t.State()
}

// WaitForTopic returns the cached metadata. If the topic is missing, it refreshes once, or until
// maxInitialRefreshes is reached, because brokers receive a new topic's metadata with a delay.
func (t *Topic) WaitForTopic(ctx context.Context) *TopicState {
	if state := t.WaitForInitialMetadata(ctx); len(state.Leaders) > 0 {
		return state
	}
	ctx, cancel := context.WithTimeout(ctx, 2*maxInitialRefreshes*minRefreshInterval)
	defer cancel()
	for {
		select {
		case <-t.RequestRefresh():
		case <-time.After(5 * minRefreshInterval):
		case <-ctx.Done():
		}
		state := t.State()
		if !errors.Is(state.MetadataErr, kafka.ErrTopicMissing) || t.refreshCount.Load() >= maxInitialRefreshes ||
			ctx.Err() != nil {
			return state
		}
	}
}

// RequestRefresh schedules a refresh that concurrent callers share, and returns a channel that closes after it.
func (t *Topic) RequestRefresh() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.nextRefresh == nil {
		t.nextRefresh = make(chan struct{})
	}
	if !t.refreshing {
		t.refreshing = true
		go t.runRefreshLoop()
	}
	return t.nextRefresh
}

func (t *Topic) runRefreshLoop() {
	for requested := true; requested; {
		wait.SleepContext(t.client.Context(), minRefreshInterval-time.Since(t.refreshedAt))
		t.mu.Lock()
		done := t.nextRefresh
		t.nextRefresh = nil
		t.mu.Unlock()

		t.refreshedAt = time.Now()
		t.refreshCount.Add(1)
		previous := t.state.Swap(t.describeOrCreate())
		if previous == initialState {
			close(t.initialized)
		}
		close(done)

		t.mu.Lock()
		requested = t.nextRefresh != nil
		t.refreshing = requested
		t.mu.Unlock()
	}
}

func (t *Topic) describeOrCreate() *TopicState {
	state := t.client.describeTopic(t.Name, t.State())
	if t.getSpec == nil || !errors.Is(state.MetadataErr, kafka.ErrTopicMissing) {
		return state
	}
	if t.createErr == nil || time.Since(t.createdAt) > minCreateInterval {
		t.createdAt, t.createErr = time.Now(), t.client.createTopic(t.Name, t.getSpec)
	}
	if errors.Is(t.createErr, ErrCreationPending) {
		state.MetadataErr, t.createErr = fmt.Errorf("topic %q %w", t.Name, ErrCreationPending), nil
		return state
	}
	if t.createErr != nil {
		state.MetadataErr = fmt.Errorf("%w, and creating it failed: %w", state.MetadataErr, t.createErr)
		return state
	}
	// Brokers receive a new topic's metadata shortly after the controller has created it.
	wait.PollUntil(t.client.Context(), backoff.NewConstantBackOff(10*time.Millisecond), kafka.BrokerTimeout, func() bool {
		state = t.client.describeTopic(t.Name, state)
		return !errors.Is(state.MetadataErr, kafka.ErrTopicMissing)
	})
	return state
}

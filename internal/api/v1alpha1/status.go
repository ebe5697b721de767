package v1alpha1

import (
	"slices"

	duckv1 "knative.dev/pkg/apis/duck/v1"
)

// AddressableStatus is the status of a KafkaSink, and the part of a Relay's that makes it a Knative Addressable.
type AddressableStatus struct {
	duckv1.Status        `json:",inline"`
	duckv1.AddressStatus `json:",inline"`
	// Policies are the ready EventPolicies that apply.
	Policies []AppliedPolicy `json:"policies,omitempty"`
}

// Status is the status of a Relay. The controller also uses it for a KafkaSink, without the additional fields.
type Status struct {
	AddressableStatus `json:",inline"`

	SubscriberURI string             `json:"subscriberUri,omitempty"`
	ReplyURI      string             `json:"replyUri,omitempty"`
	RetrySchedule string             `json:"retrySchedule,omitempty"`
	Auth          *duckv1.AuthStatus `json:"auth,omitempty"`
	// Backlog is the number of events in Storage that are neither delivered nor dead-lettered.
	Backlog *int64   `json:"backlog,omitempty"`
	Storage *Storage `json:"storage,omitempty"`
	// OrphanedBacklogs are the backlogs in topics that the Relay no longer reads.
	OrphanedBacklogs []OrphanedBacklog `json:"leftBehind,omitempty"`
}

// AppliedPolicy names an EventPolicy.
type AppliedPolicy struct {
	APIVersion string `json:"apiVersion"`
	Name       string `json:"name"`
}

// Storage identifies a Relay's topics.
type Storage struct {
	TopicPrefix      string `json:"topicPrefix"`
	BootstrapServers string `json:"bootstrapServers"`
	ClusterID        string `json:"clusterID"`
}

// HasSameTopics reports whether s and other identify the same topics.
// It ignores BootstrapServers, because one cluster can have several addresses.
func (s Storage) HasSameTopics(other Storage) bool {
	return s.TopicPrefix == other.TopicPrefix && s.ClusterID == other.ClusterID
}

// OrphanedBacklog is a backlog in topics that no Relay reads.
type OrphanedBacklog struct {
	Storage `json:",inline"`
	Backlog int64 `json:"backlog"`
}

// SetStorage sets s.Storage. If the topics change, the current backlog becomes an orphaned
// backlog, and an orphaned backlog in the new topics becomes the current one.
func (s *Status) SetStorage(storage Storage) {
	if s.Storage != nil && !s.Storage.HasSameTopics(storage) {
		if s.Backlog != nil && *s.Backlog > 0 {
			s.OrphanedBacklogs = append(s.OrphanedBacklogs, OrphanedBacklog{Storage: *s.Storage, Backlog: *s.Backlog})
		}
		s.Backlog = nil
	}
	index := slices.IndexFunc(s.OrphanedBacklogs, func(o OrphanedBacklog) bool { return o.HasSameTopics(storage) })
	if index >= 0 {
		s.Backlog = new(s.OrphanedBacklogs[index].Backlog)
		s.OrphanedBacklogs = slices.Delete(s.OrphanedBacklogs, index, index+1)
	}
	s.Storage = &storage
}

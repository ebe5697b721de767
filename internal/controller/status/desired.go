package status

import (
	"cmp"
	"slices"
	"strings"
	"time"

	knative "knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/controller/condition"
	"github.com/kafkasink-dev/sink/internal/controller/resolve"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
)

// buildStatus combines a resolved resource with the health of the replicas.
// identityCreated is used only for a Relay.
func buildStatus(
	resource *resolve.Resource, health *replicaHealth, identityCreated knative.Condition, previous *v1alpha1.Status,
) v1alpha1.Status {
	status, local := resource.Status, health.local[resource.Path()]
	status.ObservedGeneration = resource.Meta.Generation
	conditionSet := v1alpha1.KafkaSinkConditionSet
	dependents := append(slices.Clone(resource.Conditions),
		getReplicaCondition(v1alpha1.ConditionTopicReady, resource, health.local, ""))
	dependents = append(dependents, health.getDataPlaneConditions(resource)...)
	var warnings []knative.Condition
	if resource.Kind == v1alpha1.RelayKind {
		conditionSet = v1alpha1.RelayConditionSet
		health.setBacklog(&status, resource, previous)
		dependents = append(dependents, identityCreated, getBacklogCondition(&status))
		if resource.Identity != nil && identityCreated.IsTrue() {
			status.Auth = &duckv1.AuthStatus{ServiceAccountName: new(resource.Identity.Name())}
		}
	} else if local.Reason == "" && local.topic != nil {
		warnings = append(warnings, getDurabilityCondition(local.topic))
	}
	if retained, hasDeadLetters := health.getRetentionCondition(resource); hasDeadLetters {
		warnings = append(warnings, retained)
	}
	status.Conditions = condition.BuildList(conditionSet, dependents, warnings, &previous.Status)
	return status
}

func getDurabilityCondition(topic *admin.TopicState) knative.Condition {
	if warnings := topic.ListDurabilityWarnings(); warnings != nil {
		return condition.NewFalse(v1alpha1.ConditionTopicDurable, "RecordsAtRisk", "%s", strings.Join(warnings, "; "))
	}
	return condition.NewTrue(v1alpha1.ConditionTopicDurable)
}

// getRetentionCondition returns DeadLettersRetained, or false if the resource is not known to have dead letters.
func (h *replicaHealth) getRetentionCondition(resource *resolve.Resource) (_ knative.Condition, hasDeadLetters bool) {
	const conditionType = v1alpha1.ConditionDeadLettersRetained
	local := h.local[resource.Path()]
	archiveError := local.ArchiveError
	for _, replica := range h.readyReplicas {
		archiveError = cmp.Or(archiveError, replica.reports[resource.Path()].ArchiveError)
	}
	switch {
	case archiveError != "":
		return condition.NewFalse(conditionType, "ArchiveUnavailable", "%s", archiveError), true
	case local.archive == nil || !local.archive.HasDeadLetters:
		return knative.Condition{}, false
	case !local.archive.Expiry.IsZero():
		return condition.NewFalse(conditionType, "RetentionSetOnTopic",
			"the retention that is set on the topic deletes the oldest unresolved dead letter at %s",
			local.archive.Expiry.UTC().Format(time.RFC3339)), true
	}
	return condition.NewTrue(conditionType), true
}

// getReplicaCondition returns a condition that is True if one replica can write the resource's events.
func getReplicaCondition(
	conditionType knative.ConditionType, resource *resolve.Resource, replicaReports reports, messagePrefix string,
) knative.Condition {
	r := replicaReports[resource.Path()]
	if r.Version != resource.Version {
		return condition.NewUnknown(conditionType, "WaitingForReplica", "%sthis generation is not running yet", messagePrefix)
	}
	if sink := resource.DeadLetterSink; r.Reason == "" && sink != nil &&
		replicaReports[sink.Path()].Reason == reasonChecking {
		r = replicaReports[sink.Path()] // the Relay's last health check predates the current sink
	}
	switch r.Reason {
	case "":
		return condition.NewTrue(conditionType)
	case reasonChecking, reasonTopicPending:
		return condition.NewUnknown(conditionType, r.Reason, "%s%s", messagePrefix, r.Message)
	}
	return condition.NewFalse(conditionType, r.Reason, "%s%s", messagePrefix, r.Message)
}

// getDataPlaneConditions returns the conditions that depend on every ready replica.
func (h *replicaHealth) getDataPlaneConditions(resource *resolve.Resource) []knative.Condition {
	available := condition.NewTrue(v1alpha1.ConditionDataPlaneAvailable)
	if len(h.readyReplicas) == 0 {
		available = condition.NewUnknown(available.Type, "NoReadyReplica",
			"the Service has no ready replica: check its selector and its pods")
	}
	updated := condition.NewTrue(v1alpha1.ConditionConfigMapUpdated)
	var probes []knative.Condition
	for _, replica := range h.readyReplicas {
		if replica.reports[resource.Path()].Version != resource.Version && updated.IsTrue() {
			updated = condition.NewUnknown(updated.Type, "WaitingForReplica",
				"pod %s, an endpoint of the Service, has not confirmed this generation", replica.name)
		}
		probes = append(probes,
			getReplicaCondition(v1alpha1.ConditionProbeSucceeded, resource, replica.reports, "pod "+replica.name+": "))
	}
	return []knative.Condition{available, updated, condition.Aggregate(v1alpha1.ConditionProbeSucceeded, probes)}
}

// setBacklog sets a Relay's backlog, storage and orphaned backlogs. It starts from
// previous, because status is the only record of the topics that the Relay used before.
func (h *replicaHealth) setBacklog(status *v1alpha1.Status, resource *resolve.Resource, previous *v1alpha1.Status) {
	status.Backlog, status.Storage = previous.Backlog, previous.Storage
	status.OrphanedBacklogs = slices.Clone(previous.OrphanedBacklogs)
	local := h.local[resource.Path()]
	if resource.Status.Storage == nil || local.Version != resource.Version ||
		local.topic == nil || local.topic.ClusterID == "" {
		return
	}
	storage := *resource.Status.Storage
	storage.ClusterID = local.topic.ClusterID
	status.SetStorage(storage)
	for _, replica := range h.readyReplicas {
		if r := replica.reports[resource.Path()]; r.Backlog != nil && r.Version == resource.Version {
			status.Backlog = r.Backlog
		}
	}
}

func getBacklogCondition(status *v1alpha1.Status) knative.Condition {
	if len(status.OrphanedBacklogs) == 0 {
		return condition.NewTrue(v1alpha1.ConditionBacklogReachable)
	}
	orphan := status.OrphanedBacklogs[0]
	return condition.NewFalse(v1alpha1.ConditionBacklogReachable, "BacklogLeftBehind",
		"%d events are orphaned in the topics %s.relay-* at %s, because the dead-letter sink has changed: "+
			"revert that change until they are delivered, or recreate the Relay to abandon them",
		orphan.Backlog, orphan.TopicPrefix, orphan.BootstrapServers)
}

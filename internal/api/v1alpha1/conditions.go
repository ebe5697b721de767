package v1alpha1

import (
	"slices"

	knative "knative.dev/pkg/apis"
)

// The conditions of upstream's KafkaSink. A Relay has them too.
const (
	ConditionAddressable        knative.ConditionType = "Addressable"
	ConditionConfigParsed       knative.ConditionType = "ConfigParsed"
	ConditionConfigMapUpdated   knative.ConditionType = "ConfigMapUpdated"
	ConditionDataPlaneAvailable knative.ConditionType = "DataPlaneAvailable"
	ConditionEventPoliciesReady knative.ConditionType = "EventPoliciesReady"
	ConditionProbeSucceeded     knative.ConditionType = "ProbeSucceeded"
	ConditionTopicReady         knative.ConditionType = "TopicReady"
)

// The conditions that only a Relay has.
const (
	ConditionSubscriberResolved     knative.ConditionType = "SubscriberResolved"
	ConditionDeadLetterSinkResolved knative.ConditionType = "DeadLetterSinkResolved"
	ConditionIdentityCreated        knative.ConditionType = "OIDCIdentityCreated"
	ConditionBacklogReachable       knative.ConditionType = "BacklogReachable"
)

// The conditions with warning severity. Ready does not depend on them.
const (
	ConditionTopicDurable knative.ConditionType = "TopicDurable"
	// ConditionDeadLettersRetained is set only if the sink, or the Relay's sink, has dead letters.
	ConditionDeadLettersRetained knative.ConditionType = "DeadLettersRetained"
)

var sinkDependents = []knative.ConditionType{
	ConditionAddressable, ConditionConfigParsed, ConditionConfigMapUpdated, ConditionDataPlaneAvailable,
	ConditionEventPoliciesReady, ConditionProbeSucceeded, ConditionTopicReady,
}

// The condition sets define which conditions Ready depends on.
var (
	KafkaSinkConditionSet = knative.NewLivingConditionSet(sinkDependents...)
	RelayConditionSet     = knative.NewLivingConditionSet(append(slices.Clone(sinkDependents),
		ConditionSubscriberResolved, ConditionDeadLetterSinkResolved, ConditionIdentityCreated, ConditionBacklogReachable,
	)...)
)

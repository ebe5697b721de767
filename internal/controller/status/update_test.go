package status

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic/fake"
	k8stesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/record"
	knative "knative.dev/pkg/apis"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/controller/condition"
	"github.com/kafkasink-dev/sink/internal/controller/resolve"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
)

// fixture is a Writer for one Relay on one replica, with an in-memory API server.
type fixture struct {
	t          *testing.T
	writer     *Writer
	resource   *resolve.Resource
	object     *resolve.Object[v1alpha1.Relay]
	writeCount int
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, object: &resolve.Object[v1alpha1.Relay]{Value: new(v1alpha1.Relay)}}
	f.object.ObjectMeta = metav1.ObjectMeta{Namespace: "shop", Name: "orders", ResourceVersion: "0"}
	f.resource = &resolve.Resource{Kind: v1alpha1.RelayKind, Meta: &f.object.ObjectMeta}
	f.resource.Status.Storage = &v1alpha1.Storage{TopicPrefix: "old"}
	for _, conditionType := range []knative.ConditionType{
		v1alpha1.ConditionConfigParsed, v1alpha1.ConditionSubscriberResolved, v1alpha1.ConditionDeadLetterSinkResolved,
		v1alpha1.ConditionAddressable, v1alpha1.ConditionEventPoliciesReady,
	} {
		f.resource.Conditions = append(f.resource.Conditions, condition.NewTrue(conditionType))
	}
	client := fake.NewSimpleDynamicClient(runtime.NewScheme())
	client.PrependReactor("patch", "*", func(action k8stesting.Action) (bool, runtime.Object, error) {
		var operations [2]struct {
			Value jsontext.Value `json:"value"`
		}
		f.object.Value = new(v1alpha1.Relay)
		err := json.Unmarshal(action.(k8stesting.PatchAction).GetPatch(), &operations)
		err = errors.Join(err, json.Unmarshal(operations[1].Value, &f.object.Value.Status))
		f.writeCount++
		patched := new(unstructured.Unstructured)
		patched.SetResourceVersion(strconv.Itoa(f.writeCount))
		return true, patched, err
	})
	f.writer = NewWriter(Options{Client: client, Recorder: new(record.FakeRecorder)})
	return f
}

// updateStatus runs one update in which the replica reports backlog and reason.
func (f *fixture) updateStatus(backlog int64, reason string) *v1alpha1.Status {
	local := reports{f.resource.Path(): {Backlog: &backlog, Reason: reason, topic: &admin.TopicState{ClusterID: "c"}}}
	health := &replicaHealth{local: local, readyReplicas: []replica{{"pod", local}}}
	cached := cachedStatus{meta: &f.object.ObjectMeta, status: &f.object.Value.Status}
	if err := f.writer.updateStatus(f.t.Context(), f.resource, health, cached); err != nil {
		f.t.Fatal(err)
	}
	f.object.ResourceVersion = strconv.Itoa(f.writeCount)
	return &f.object.Value.Status
}

func TestBacklogIsWrittenAtMostEveryTenSecondsUnlessAConditionChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		for i, step := range []struct {
			delay    time.Duration
			backlog  int64
			reason   string
			expected string
		}{
			{0, 1, "", "writes 1, backlog 1, Ready True"},
			{2 * time.Second, 2, "", "writes 1, backlog 1, Ready True"},
			{8*time.Second - 1, 3, "", "writes 1, backlog 1, Ready True"},
			{1, 4, "", "writes 2, backlog 4, Ready True"},
			{time.Second, 5, "KafkaUnreachable", "writes 3, backlog 5, Ready False"},
			{time.Second, 6, "KafkaUnreachable", "writes 3, backlog 5, Ready False"},
			{time.Second, 7, "", "writes 4, backlog 7, Ready True"},
			{time.Minute, 7, "", "writes 4, backlog 7, Ready True"},
		} {
			time.Sleep(step.delay)
			status := f.updateStatus(step.backlog, step.reason)
			actual := fmt.Sprintf("writes %d, backlog %d, Ready %s",
				f.writeCount, *status.Backlog, status.GetCondition(knative.ConditionReady).Status)
			if actual != step.expected {
				t.Errorf("step %d: actual %q, expected %q", i, actual, step.expected)
			}
		}
	})
}

func TestUnwrittenBacklogIsOrphanedWhenTheTopicsChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.updateStatus(0, "")
		f.updateStatus(5, "")
		f.resource.Status.Storage = &v1alpha1.Storage{TopicPrefix: "new"}
		status := f.updateStatus(0, "")
		expected := []v1alpha1.OrphanedBacklog{{TopicPrefix: "old", ClusterID: "c", Backlog: 5}}
		if actual := status.OrphanedBacklogs; !slices.Equal(actual, expected) {
			t.Errorf("actual %+v, expected %+v", actual, expected)
		}
		if actual := status.GetCondition(knative.ConditionReady).Reason; actual != "BacklogLeftBehind" {
			t.Errorf("reason: actual %q, expected BacklogLeftBehind", actual)
		}
	})
}

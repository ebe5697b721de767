package ingress

import "testing"

func TestBatchesReserveTheirMemoryBeforeTheyAreDecoded(t *testing.T) {
	pathBudget, totalBudget := &budget{limit: 100}, &budget{limit: 1000}
	var bodies [4]bodyReader
	for i := range bodies {
		bodies[i].pathBudget, bodies[i].totalBudget = pathBudget, totalBudget
		if !bodies[i].reserveBytes(20) {
			t.Fatalf("reservation for body %d: actual false, expected true", i)
		}
	}
	// The bodies leave no capacity for a batch's events, but one batch must make progress.
	isFirstAdmitted, isSecondAdmitted := bodies[0].admitBatch(50), bodies[1].admitBatch(50)
	if !isFirstAdmitted || isSecondAdmitted {
		t.Errorf("admitted: actual %t and %t, expected true and false", isFirstAdmitted, isSecondAdmitted)
	}
	for event := range 50 {
		if !bodies[0].reserveBytes(1) {
			t.Fatalf("reservation for event %d of the admitted batch: actual false, expected true", event)
		}
	}
	for i := range bodies {
		bodies[i].releaseMemory()
	}
	actual := [...]int64{pathBudget.used.Load(), totalBudget.used.Load(), pathBudget.batchCount.Load()}
	if actual != [3]int64{} {
		t.Errorf("after the release: actual %v, expected zeros", actual)
	}
}

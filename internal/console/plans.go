package console

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/kafkasink-dev/sink/internal/dlq/replay"
	"github.com/kafkasink-dev/sink/internal/netutil"
	"github.com/kafkasink-dev/sink/internal/operations"
)

// maxStoredPlans bounds the previews and finished executions in memory.
const maxStoredPlans = 4

// storedPlan keeps a change between the page's requests: its preview, its confirmation, and the polls for progress.
type storedPlan struct {
	id           string
	change       *operations.Change
	executionCtx context.Context
	cancel       context.CancelFunc
	execution    sync.WaitGroup

	mu        sync.Mutex
	isStarted bool
	progress  progressResponse
}

type planRequest struct {
	Selection  selection     `json:"selection"`
	Action     replay.Action `json:"action"`
	TargetURL  string        `json:"to"`
	UsesOrigin bool          `json:"toOrigin"`
	Rate       float64       `json:"rate"`
	Reason     string        `json:"reason"`
}

type planID struct {
	ID string `json:"id"`
}

type previewResponse struct {
	ID             string `json:"id"`
	replay.Preview `json:",inline"`
}

type progressResponse struct {
	replay.Result `json:",inline"`
	HasEnded      bool   `json:"ended"`
	IsCancelled   bool   `json:"cancelled"`
	Error         string `json:"error,omitempty"`
}

func (r planRequest) parseRequest() (request replay.Request, err error) {
	if r.Rate < 0 {
		return request, fmt.Errorf("the rate must not be negative, and is %g", r.Rate)
	}
	request = replay.Request{Action: r.Action, Reason: r.Reason, Limits: replay.DefaultLimits}
	request.Limits.Rate, request.Targets.UsesOrigin = r.Rate, r.UsesOrigin
	if r.TargetURL != "" {
		if request.Targets.URL, err = netutil.ParseHTTPURL(r.TargetURL); err != nil {
			return request, fmt.Errorf("the URL %w", err)
		}
	}
	return request, nil
}

func (a *API) createPlan(ctx context.Context, r planRequest) (previewResponse, error) {
	request, err := r.parseRequest()
	if err != nil {
		return previewResponse{}, err
	}
	query, err := r.Selection.parseQuery()
	if err != nil {
		return previewResponse{}, err
	}
	change, err := a.service.PlanChange(ctx, a.principal, query, request)
	if err != nil {
		return previewResponse{}, err
	}
	p := &storedPlan{id: rand.Text(), change: change}
	p.executionCtx, p.cancel = context.WithCancel(context.Background())
	a.storePlan(p)
	return previewResponse{p.id, change.Preview()}, nil
}

// storePlan evicts the oldest plan that is not executing, if there are maxStoredPlans.
func (a *API) storePlan(p *storedPlan) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if i := slices.IndexFunc(a.plans, (*storedPlan).isIdle); i >= 0 && len(a.plans) >= maxStoredPlans {
		a.plans[i].change.Close()
		a.plans = slices.Delete(a.plans, i, i+1)
	}
	a.plans = append(a.plans, p)
}

func (p *storedPlan) isIdle() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.isStarted || p.progress.HasEnded
}

// updatePlan calls update with a plan's lock held, and returns the plan's progress.
func (a *API) updatePlan(id planID, update func(*storedPlan)) (progressResponse, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	i := slices.IndexFunc(a.plans, func(p *storedPlan) bool { return p.id == id.ID })
	if i < 0 {
		return progressResponse{}, errors.New(
			"this preview has expired: create a new one; completed changes are recorded, and are not repeated")
	}
	p := a.plans[i]
	p.mu.Lock()
	defer p.mu.Unlock()
	update(p)
	return p.progress, nil
}

func (a *API) startExecution(_ context.Context, id planID) (progressResponse, error) {
	return a.updatePlan(id, func(p *storedPlan) {
		if !p.isStarted {
			p.isStarted, p.progress.PlannedCount = true, p.change.Preview().Count
			p.execution.Go(func() { a.executePlan(p) })
		}
	})
}

func (a *API) executePlan(p *storedPlan) {
	defer p.change.Close()
	result, err := a.service.ExecuteChange(p.executionCtx, a.principal, p.change, func(result replay.Result) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.progress.Result = result
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.progress = progressResponse{Result: result, HasEnded: true, IsCancelled: errors.Is(err, context.Canceled)}
	if err != nil && !p.progress.IsCancelled {
		p.progress.Error = err.Error()
	}
}

func (a *API) getProgress(_ context.Context, id planID) (progressResponse, error) {
	return a.updatePlan(id, func(*storedPlan) {})
}

func (a *API) cancelExecution(_ context.Context, id planID) (progressResponse, error) {
	return a.updatePlan(id, func(p *storedPlan) {
		p.cancel()
		p.progress.IsCancelled = true
	})
}

// Close cancels the executions, and waits until they have recorded their requests in flight.
func (a *API) Close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, p := range a.plans {
		p.cancel()
		p.execution.Wait()
		p.change.Close()
	}
}

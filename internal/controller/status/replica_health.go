package status

import (
	"context"
	"encoding/json/v2"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/kafkasink-dev/sink/internal/controller/resolve"
)

const (
	// adminPortName is the name of the admin listener's port in the Service.
	adminPortName   = "http-metrics"
	reportsTimeout  = 2 * time.Second
	maxReportsBytes = 32 << 20
)

var replicaClient = &http.Client{Transport: &http.Transport{IdleConnTimeout: time.Minute}, Timeout: reportsTimeout}

// replicaHealth is a snapshot of the reports of all replicas.
type replicaHealth struct {
	local         reports
	readyReplicas []replica
}

type replica struct {
	name    string
	reports reports // nil if the request failed
}

// collectReplicaHealth requests the reports of the Service's ready endpoints.
func (c *Collector) collectReplicaHealth(ctx context.Context) *replicaHealth {
	health := &replicaHealth{local: c.buildLocalReports()}
	if c.ListReplicas == nil {
		health.readyReplicas = []replica{{"this process", health.local}}
		return health
	}
	addresses := c.ListReplicas()
	health.readyReplicas = make([]replica, len(addresses))
	var requests sync.WaitGroup
	for i, name := range slices.Sorted(maps.Keys(addresses)) {
		requests.Go(func() { health.readyReplicas[i] = replica{name, fetchReports(ctx, addresses[name])} })
	}
	requests.Wait()
	return health
}

// fetchReports returns nil if the request fails. The conditions then show the replica as not updated.
func fetchReports(ctx context.Context, address string) reports {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+ReportsPath, nil)
	if err != nil {
		return nil
	}
	response, err := replicaClient.Do(request)
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	var fetched reports
	err = json.UnmarshalRead(io.LimitReader(response.Body, maxReportsBytes), &fetched)
	if err != nil || response.StatusCode != http.StatusOK {
		return nil
	}
	return fetched
}

// ListReadyReplicas returns the admin addresses of the ready endpoints, by pod name.
func ListReadyReplicas(endpointSlices []*resolve.Object[discoveryv1.EndpointSlice]) map[string]string {
	addresses := map[string]string{}
	for _, slice := range endpointSlices {
		for _, port := range slice.Value.Ports {
			if ptr.Deref(port.Name, "") != adminPortName || port.Port == nil {
				continue
			}
			for _, endpoint := range slice.Value.Endpoints {
				if !ptr.Deref(endpoint.Conditions.Ready, true) || len(endpoint.Addresses) == 0 {
					continue
				}
				name := endpoint.Addresses[0]
				if endpoint.TargetRef != nil {
					name = endpoint.TargetRef.Name
				}
				addresses[name] = net.JoinHostPort(endpoint.Addresses[0], strconv.Itoa(int(*port.Port)))
			}
		}
	}
	return addresses
}

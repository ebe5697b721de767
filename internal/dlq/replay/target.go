package replay

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/dlq"
	"github.com/kafkasink-dev/sink/internal/httpsender"
	"github.com/kafkasink-dev/sink/internal/netutil"
	"github.com/kafkasink-dev/sink/internal/redact"
	"github.com/kafkasink-dev/sink/internal/relay/format"
)

// maxDestinations bounds the routes that an operator has to confirm in a preview.
const maxDestinations = 200

// Targets define where dead letters may be sent.
type Targets struct {
	// Relays are those that dead-letter into this topic, by namespace/name. Their dead letters re-enter their queues.
	Relays map[string]RelayQueue
	// URL receives the other dead letters.
	URL *url.URL
	// UsesOrigin sends each of the others to its knativeerrordest instead, without the token.
	UsesOrigin    bool
	SenderOptions httpsender.Options
	// ReplyURL, if set, receives the reply events of those targets, without the token.
	ReplyURL *url.URL
}

// RelayQueue is the target for the dead letters of one Relay.
type RelayQueue struct {
	// Enqueue returns nil once the event is stored in the queue.
	Enqueue func(*cloudevent.Event, format.Replay) error
	// UnavailableReason is set if the Relay accepts no replays now. It follows the Relay's name in a sentence.
	UnavailableReason string
}

// Route is the target of the dead letters that failed at one destination.
type Route struct {
	Destination string `json:"destination"`
	// Target describes the Relay or the URL. It is empty if SkipReason is set.
	Target     string `json:"via,omitempty"`
	SkipReason string `json:"left,omitempty"`
	Count      int64  `json:"count"`
	// NeedsURL means that another Targets.URL would remove the SkipReason.
	NeedsURL bool `json:"-"`
}

// routeKey has the attributes that determine a dead letter's route.
type routeKey struct {
	destination, relay            string
	isUndecodable, isReplyFailure bool
}

// overflowKey is for the destinations beyond maxDestinations. No header value has a NUL character.
var overflowKey = routeKey{relay: "\x00"}

func getRouteKey(l *dlq.DeadLetter) routeKey {
	return routeKey{
		destination: string(l.Raw.Get(format.ErrorDestinationExtension)), relay: l.Relay(),
		isUndecodable:  string(l.Raw.Get("type")) == cloudevent.UndecodableType,
		isReplyFailure: l.Raw.Get(format.ReplyExtension) != nil,
	}
}

// route is a Route with the client for its target. Unless it is skipped, either enqueue or sender is set.
type route struct {
	Route
	enqueue  func(*cloudevent.Event, format.Replay) error
	sender   *httpsender.Sender
	failures *failureWindow // shared by the routes to one target
}

type routeTable map[routeKey]*route

func (t routeTable) getOrAddRoute(key routeKey, targets *Targets) *route {
	if r := t[key]; r != nil {
		return r
	}
	if len(t) >= maxDestinations {
		if t[overflowKey] == nil {
			t[overflowKey] = &route{SkipReason: fmt.Sprintf(
				"a replay is limited to %d destinations: run it again for the others", maxDestinations)}
		}
		return t[overflowKey]
	}
	r := targets.resolveRoute(key)
	for _, other := range t {
		if other.Target == r.Target {
			r.failures = other.failures
		}
	}
	t[key] = r
	return r
}

func (t *Targets) resolveRoute(key routeKey) *route {
	r := &route{Destination: redact.URL(key.destination), failures: newFailureWindow()}
	options := t.SenderOptions
	queue, isKnownRelay := t.Relays[key.relay]
	switch {
	case key.isUndecodable:
		r.SkipReason = "they contain records that were not valid CloudEvents"
	case isKnownRelay && queue.UnavailableReason != "":
		r.SkipReason = "Relay " + key.relay + " " + queue.UnavailableReason
	case isKnownRelay:
		r.Target, r.enqueue = "the queue of Relay "+key.relay, queue.Enqueue
	case t.URL != nil:
		options.URL = t.URL
	case t.UsesOrigin:
		options.URL, r.SkipReason, r.NeedsURL = parseOrigin(key)
		options.Token = nil
	default:
		r.NeedsURL = true
		r.SkipReason = "they are not from a known Relay: specify a target URL, or send them to their origin"
	}
	switch {
	case r.SkipReason != "" || r.enqueue != nil:
	case isBroker(options.URL):
		r.NeedsURL = true
		r.SkipReason = redact.URL(options.URL.String()) +
			" is a Broker, which would send them to every Trigger: specify the subscriber's URL"
	default:
		r.sender = httpsender.New(options)
		r.Target = r.sender.String()
	}
	return r
}

// parseOrigin returns either the URL at which a dead letter failed, or the reason not to send it there.
func parseOrigin(key routeKey) (origin *url.URL, skipReason string, needsURL bool) {
	origin, err := netutil.ParseHTTPURL(key.destination)
	switch {
	case key.destination == "":
		return nil, "they have no knativeerrordest: specify a target URL", true
	case key.isReplyFailure:
		return nil, "their knativeerrordest is where their reply failed, and not their subscriber: specify a target URL", true
	case err != nil:
		return nil, "their knativeerrordest is not an http or https URL", false
	case origin.User != nil:
		return nil, "their knativeerrordest has a user name, which can hide its host", false
	case redact.IsRedacted(origin):
		return nil, "the query of their knativeerrordest is redacted: specify a target URL", true
	}
	return origin, "", false
}

// isBroker detects the ingress Service of a Knative Broker by its name.
func isBroker(u *url.URL) bool {
	service, _, _ := strings.Cut(strings.ToLower(u.Hostname()), ".")
	return strings.HasSuffix(service, "broker-ingress")
}

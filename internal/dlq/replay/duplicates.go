package replay

import (
	"bytes"
	"hash/maphash"

	"github.com/kafkasink-dev/sink/internal/dlq"
	"github.com/kafkasink-dev/sink/internal/relay/format"
)

// eventHash has 128 bits, so that a collision among billions of dead letters is negligible.
type eventHash [2]uint64

var (
	hashSeeds = [len(eventHash{})]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}
	nameSeed  = maphash.MakeSeed()
)

// hashEvent hashes the dead letter's Relay, its data, and every attribute that the sender set, in any order.
func hashEvent(l *dlq.DeadLetter) (hash eventHash) {
	for a := range l.Raw.Attributes() {
		if !format.IsFailureExtension(a.Name) && !isKnativeTransportAttribute(a.Name) {
			hash.addField(a.Name, a.Value)
		}
	}
	hash.addField([]byte(format.RelayExtension), l.Raw.Get(format.RelayExtension))
	hash.addField([]byte("data"), l.Raw.Data())
	return hash
}

// getDeduplicationKey is equal for dead letters that are the same event, and failed at the same destination.
func getDeduplicationKey(l *dlq.DeadLetter) eventHash {
	hash := hashEvent(l)
	hash.addField([]byte(format.ErrorDestinationExtension), l.Raw.Get(format.ErrorDestinationExtension))
	return hash
}

// addField multiplies the value's hash by an odd factor that depends on the name, which loses none of its bits.
func (h *eventHash) addField(name, value []byte) {
	factor := maphash.Bytes(nameSeed, name) | 1
	for i, seed := range hashSeeds {
		h[i] += factor * maphash.Bytes(seed, value)
	}
}

// isKnativeTransportAttribute reports whether a Knative Broker
// sets the attribute, with a different value for each copy of an event.
func isKnativeTransportAttribute(name []byte) bool {
	suffix, ok := bytes.CutPrefix(name, []byte("knative"))
	switch string(suffix) {
	case "arrivaltime", "brokerttl", "kafkaoffset", "kafkapartition":
		return ok
	}
	return false
}

package keyed

// Queue is a FIFO queue for each key, of which one item is active at a time. It maps
// each active key to its waiting items. It is not safe for concurrent use.
type Queue[T any] map[string][]T

// Enqueue reports whether item becomes the active item of key. Otherwise Dequeue returns it later.
func (q Queue[T]) Enqueue(key string, item T) (isFirst bool) {
	waiting, isActive := q[key]
	if isActive {
		waiting = append(waiting, item)
	}
	q[key] = waiting
	return !isActive
}

// Dequeue removes the active item of key, and returns the next one, if there is one.
func (q Queue[T]) Dequeue(key string) (next T, ok bool) {
	waiting := q[key]
	if len(waiting) == 0 {
		delete(q, key)
		return next, false
	}
	q[key] = waiting[1:]
	return waiting[0], true
}

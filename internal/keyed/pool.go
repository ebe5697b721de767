// Package keyed processes items concurrently, but items with the same key in order.
package keyed

import "sync"

// Pool processes items on a bounded number of goroutines.
type Pool[T any] struct {
	process         func(T)
	workerSemaphore chan struct{}
	itemSemaphore   chan struct{} // bounds the items that are queued or in progress
	running         sync.WaitGroup

	mu        sync.Mutex
	keyQueues Queue[T]
}

// NewPool returns a Pool that calls process for up to workerCount items concurrently.
func NewPool[T any](workerCount int, process func(T)) *Pool[T] {
	return &Pool[T]{
		process:         process,
		workerSemaphore: make(chan struct{}, workerCount),
		itemSemaphore:   make(chan struct{}, 4*workerCount),
		keyQueues:       Queue[T]{},
	}
}

// Add blocks until the pool has capacity for item. An empty key is unordered. Add is not safe for concurrent use.
func (p *Pool[T]) Add(key string, item T) {
	p.itemSemaphore <- struct{}{}
	if key != "" {
		p.mu.Lock()
		isFirst := p.keyQueues.Enqueue(key, item)
		p.mu.Unlock()
		if !isFirst {
			return
		}
	}
	p.workerSemaphore <- struct{}{}
	p.running.Go(func() {
		for hasItem := true; hasItem; item, hasItem = p.dequeueNext(key) {
			p.process(item)
			<-p.itemSemaphore
		}
		<-p.workerSemaphore
	})
}

func (p *Pool[T]) dequeueNext(key string) (item T, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.keyQueues.Dequeue(key)
}

// Wait blocks until all items are processed. More items may be added afterwards.
func (p *Pool[T]) Wait() { p.running.Wait() }

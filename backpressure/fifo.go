package backpressure

// fifo is a queue that reuses its memory.
type fifo[T any] struct {
	items []T
	head  int
}

func (f *fifo[T]) all() []T { return f.items[f.head:] }

func (f *fifo[T]) len() int { return len(f.items) - f.head }

func (f *fifo[T]) front() *T { return &f.items[f.head] }

func (f *fifo[T]) push(item T) {
	if len(f.items) == cap(f.items) && f.head > len(f.items)/2 {
		kept := copy(f.items, f.all())
		clear(f.items[kept:])
		f.items, f.head = f.items[:kept], 0
	}
	f.items = append(f.items, item)
}

func (f *fifo[T]) pop() (item T) {
	item, f.items[f.head] = f.items[f.head], item
	f.head++
	if f.head == len(f.items) {
		f.items, f.head = f.items[:0], 0
	}
	return item
}

func (f *fifo[T]) back() *T { return &f.items[len(f.items)-1] }

func (f *fifo[T]) trim() {
	if isOversized(f.len(), cap(f.items)) {
		*f = fifo[T]{items: append([]T(nil), f.all()...)}
	}
}

// isOversized reports whether a list keeps the memory of a burst that is over. A tick's worth does not count.
func isOversized(length, capacity int) bool {
	const tickWorth = 64
	return capacity > 4*length+tickWorth
}

func shrunk[T any](list []T) []T {
	if isOversized(len(list), cap(list)) {
		return append([]T(nil), list...)
	}
	return list
}

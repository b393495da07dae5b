// Package prefetch asks the processor to load memory that will be needed soon, and does not wait for it.
// Among many sessions, most of what a packet costs is waiting for memory, one miss after another. Asked for
// together, the misses overlap. A prefetch has no other effect, so any address will do, also nil.
package prefetch

import (
	"reflect"
	"unsafe"
)

// Whole fetches all of a value.
func Whole[T any](value *T) { lines(unsafe.Pointer(value), unsafe.Sizeof(*value)) }

// Between fetches the fields of one struct from the first up to the last, which it leaves out.
func Between[A, B any](first *A, last *B) {
	lines(unsafe.Pointer(first), uintptr(unsafe.Pointer(last))-uintptr(unsafe.Pointer(first)))
}

// Slice fetches all elements.
func Slice[T any](elements []T) {
	var element T
	lines(unsafe.Pointer(unsafe.SliceData(elements)), uintptr(len(elements))*unsafe.Sizeof(element))
}

// Behind fetches the start of what an interface's pointer points to.
func Behind(pointer any) { lines(reflect.ValueOf(pointer).UnsafePointer(), 1) }

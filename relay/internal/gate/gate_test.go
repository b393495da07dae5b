package gate

import (
	"reflect"
	"testing"
)

// One word more would cost each session 128 bytes.
func TestClientFitsItsSizeClass(t *testing.T) {
	const sizeClass, allocatorHeader = 1408, 8
	if size := reflect.TypeFor[client]().Size(); size+allocatorHeader > sizeClass {
		t.Errorf("a client takes %d bytes", size)
	}
}

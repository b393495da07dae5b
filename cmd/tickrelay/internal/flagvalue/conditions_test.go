package flagvalue

import (
	"testing"
	"time"
)

func TestConditionFlagsOverrideThePreset(t *testing.T) {
	link, err := (&Link{Network: "3g", Loss: new(0.0), Bandwidth: new(int32(256))}).Conditions()
	if err != nil || link.Loss != 0 || link.Bandwidth != 32_000 || link.Delay != 100*time.Millisecond {
		t.Errorf("got %+v, %v", link, err)
	}
}

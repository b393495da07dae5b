package transport

import (
	"testing"
	"time"
)

func TestStreamIsDenseFromAThousandASecond(t *testing.T) {
	var s stream
	var now time.Duration
	arrive := func(gap time.Duration) (everDense bool) {
		for end := now + time.Second; now < end; now += gap {
			s.record(now, 1)
			everDense = everDense || s.dense()
		}
		return everDense
	}
	if arrive(2 * time.Millisecond) {
		t.Error("dense at 500 datagrams a second")
	}
	if arrive(time.Millisecond / 2); !s.dense() {
		t.Error("not dense at 2,000 datagrams a second")
	}
	if s.record(now+time.Minute, 1); s.dense() {
		t.Error("still dense after a silence")
	}
}

func TestPauseEndsBeforeTheBufferFills(t *testing.T) {
	const tick, stockBuffer, largeBuffer = 33 * time.Millisecond, 416 << 10, 8 << 20
	for _, c := range []struct {
		buffer, perSecond, size int
		wholeTick               bool
	}{
		{stockBuffer, 240, 70, true},
		{stockBuffer, 30_000, 70, false},
		{stockBuffer, 5000, 1200, false},
		{largeBuffer, 10_000, 70, true},
		{largeBuffer, 200_000, 1200, false},
	} {
		f := newInflow(c.buffer)
		var now time.Duration
		arrive := func(perSecond int) (pause time.Duration) {
			for end := now + 2*time.Second; now < end; now += pause {
				count := int(pause.Seconds() * float64(perSecond))
				f.record(now, count, count*c.size)
				pause = f.limit(tick)
			}
			return pause
		}
		pause := arrive(c.perSecond)
		filled := int(pause.Seconds()*float64(c.perSecond)) * (c.size + datagramOverhead)
		if (pause == tick) != c.wholeTick || filled > c.buffer/2 {
			t.Errorf("%+v: a pause of %v fills %d bytes", c, pause, filled)
		}
		if pause := arrive(30); pause != tick {
			t.Errorf("%+v: when it is over, the pause is still %v", c, pause)
		}
	}
}

func TestUrgentMessageShortensThePausesOfStreamsForAWhile(t *testing.T) {
	var p Pace
	if p.Record(0, 1, true); p.Pause(0) != 0 {
		t.Error("a pause while traffic is light")
	}
	if p.Record(0, streamCount, false); p.Pause(0) != shortPause || p.Pause(promptHold) != streamPause {
		t.Errorf("pauses of %v, and later %v", p.Pause(0), p.Pause(promptHold))
	}
}

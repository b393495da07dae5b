package admin

import (
	"net/http"
	"time"

	"github.com/tickrelay/tickrelay/relay"
	"github.com/tickrelay/tickrelay/relay/internal/seam"
)

type histogramView struct {
	Bounds []float64 `json:"bounds_ms"`
	Counts []uint64  `json:"counts"`
	Sum    float64   `json:"sum_ms"`
}

func viewHistogram(h relay.Histogram) histogramView {
	view := histogramView{Counts: h.Counts, Sum: milliseconds(h.Sum)}
	for _, bound := range h.Bounds {
		view.Bounds = append(view.Bounds, milliseconds(bound))
	}
	return view
}

func (a *api) status(*http.Request) (int, any, error) {
	s := a.server.Stats()
	status := map[string]any{
		"version": a.config.Version, "listen": a.server.Addr(), "key": a.server.PublicKey(),
		"uptime_ms": milliseconds(time.Since(a.began)), "draining": a.server.Draining(), "overloaded": seam.Of(a.server).Overload.Active(),
		"sessions": s.Sessions, "rooms": s.Rooms, "buffered_bytes": s.Buffered,
		"handshakes": s.Handshakes, "packets_received": s.PacketsIn, "packets_sent": s.PacketsOut,
		"bytes_received": s.BytesIn, "bytes_sent": s.BytesOut, "messages_received": s.MessagesIn, "deliveries": s.Deliveries,
		"bytes_saved_received": s.SavedBytesIn, "bytes_saved_sent": s.SavedBytesOut, "baseline_bytes": s.BaselineBytes, "baseline_misses": s.BaselineMisses,
		"resends": s.Resends, "ticks": s.Ticks, "tick_overruns": s.SkippedTicks, "drops": s.Drops, "closes": s.Closes,
		"tick_duration": viewHistogram(s.TickDuration), "round_trip": viewHistogram(s.RoundTrip), "queue_age": viewHistogram(s.QueueAge),
	}
	if left, isSet := seam.Of(a.server).DrainEnd.Left(); isSet {
		status["drain_left_ms"] = left.Milliseconds()
	}
	return http.StatusOK, status, nil
}

//go:build linux

package main

import "fmt"

// target is a number worked out from one figure of a row's contenders. Without a bound it is only shown.
type target struct {
	label      string
	figure     figure
	contenders []string
	combine    func(values []float64) float64

	bound string
	isMet func(float64) bool
}

func value(f figure, name string) target {
	return target{label: name, figure: f, contenders: []string{name}, combine: func(v []float64) float64 { return v[0] }}
}

func ratio(f figure, a, b string) target {
	return target{label: a + " / " + b, figure: f, contenders: []string{a, b}, combine: func(v []float64) float64 { return v[0] / v[1] }}
}

func difference(f figure, a, b string) target {
	return target{label: a + " - " + b, figure: f, contenders: []string{a, b}, combine: func(v []float64) float64 { return v[0] - v[1] }}
}

func (t target) atMost(limit float64) target {
	t.bound = fmt.Sprintf("at most %.4g", limit)
	t.isMet = func(got float64) bool { return got <= limit }
	return t
}

func (t target) atLeast(limit float64) target {
	t.bound = fmt.Sprintf("at least %.4g", limit)
	t.isMet = func(got float64) bool { return got >= limit }
	return t
}

// judge returns the target's number and its verdict, as they are printed.
func (t target) judge(medians map[string]figures) (number, verdict string) {
	var values []float64
	for _, name := range t.contenders {
		median, measured := medians[name][t.figure]
		if !measured {
			return absent, "not measured"
		}
		values = append(values, median)
	}
	got := t.combine(values)
	number = fmt.Sprintf("%.3f", got)
	switch {
	case t.isMet == nil:
		return number, ""
	case t.isMet(got):
		return number, "met"
	}
	return number, "missed"
}

package host

import "slices"

// Summary holds nearest-rank percentiles.
type Summary struct {
	P50  int64 `json:"p50"`
	P90  int64 `json:"p90"`
	P99  int64 `json:"p99"`
	Mean int64 `json:"mean"`
	Max  int64 `json:"max"`
}

// Summarise sorts the values, of which there must be some.
func Summarise(v []int64) Summary {
	slices.Sort(v)
	rank := func(percent int) int64 { return v[(len(v)*percent+99)/100-1] }
	var sum int64
	for _, x := range v {
		sum += x
	}
	return Summary{rank(50), rank(90), rank(99), sum / int64(len(v)), rank(100)}
}

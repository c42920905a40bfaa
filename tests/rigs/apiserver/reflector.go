package main

import (
	"context"
	"math/rand/v2"
	"time"
)

// reflect lists as an informer does: until it succeeds, and again after each end of the server.
// Each further list follows client-go's back-off.
func (s *runner) reflect(ctx context.Context, rng *rand.Rand, list func() record) {
	const first, longest, forgotten = 800 * time.Millisecond, 30 * time.Second, 2 * time.Minute
	var base time.Duration
	for lastBackOff := (time.Time{}); ctx.Err() == nil; {
		if server := s.server(); list().Outcome == "ok" {
			select {
			case <-server.exited:
			case <-ctx.Done():
			}
		}
		if base = min(2*base, longest); time.Since(lastBackOff) > forgotten {
			base = first
		}
		lastBackOff = time.Now()
		sleep(ctx, base+time.Duration(rng.Float64()*float64(base)))
	}
}

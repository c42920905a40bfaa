package main

import (
	"context"
	"sync"
	"time"
)

// limiter is a client's token bucket, which starts full. A nil limiter never waits.
type limiter struct {
	mu       sync.Mutex
	gap      time.Duration // between two tokens
	capacity time.Duration // the time in which an empty bucket fills
	emptyAt  time.Time     // when the tokens taken so far will all have been made
}

func newLimiter(qps float64, burst int) *limiter {
	if qps <= 0 {
		return nil
	}
	return &limiter{gap: seconds(1 / qps), capacity: seconds(float64(max(1, burst)) / qps)}
}

// wait takes a token. Callers get theirs in order of arrival.
func (l *limiter) wait(ctx context.Context) error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	if full := time.Now().Add(-l.capacity); l.emptyAt.Before(full) {
		l.emptyAt = full
	}
	l.emptyAt = l.emptyAt.Add(l.gap)
	due := l.emptyAt
	l.mu.Unlock()
	return sleep(ctx, time.Until(due))
}

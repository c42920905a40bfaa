package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	. "rigs/host"
)

const (
	limitPoll      = 20 * time.Millisecond
	longestBackOff = 5 * time.Minute
)

// runLimited sends the streams to a server that is killed whenever its RSS passes the limit, and
// started again after the kubelet's doubling back-off.
func (r *rig) runLimited() {
	runners, f := r.setUp(), new(figures)
	time.Sleep(seconds(r.IdleS))
	environment, setup := r.environment(), r.facts()
	setup["nominal_seats"] = parseMetrics(r.metrics()).nominalSeats()
	f.add(statusMB(r.server().Pid, "VmRSS"), "rest_rss_mb")
	t0, cpu := time.Now(), r.cpuNow()
	ctx, cancel := context.WithDeadline(context.Background(), t0.Add(seconds(r.DurationS)))
	defer cancel()
	var wg sync.WaitGroup
	for i, s := range runners {
		s.start(ctx, &wg, t0, r.Seed<<16|uint64(i))
	}
	samples := r.enforceLimit(ctx, t0, f)
	wg.Wait()
	for _, s := range runners {
		var times []time.Duration
		for _, rec := range s.records {
			f.count(len(rec.RetryAfter), s.Name, "answers_429")
			if rec.Outcome == "ok" {
				times = append(times, rec.end.Sub(t0))
			}
		}
		f.count(len(s.records), s.Name, "sent")
		f.count(len(times), s.Name, "ok")
		if len(times) > 0 {
			f.time(quantile(times, 1), s.Name, "last_ok")
		}
	}
	r.writeReport(obj{"environment": environment, "setup": setup, "figures": f.values,
		"run": obj{"total_s": round(time.Since(t0).Seconds()), "cpu_s": r.cpuNow().since(cpu, 1)}})
	WriteGzip(filepath.Join(*outDir, "requests.csv.gz"), requestsCSV(runners, t0))
	WriteGzip(filepath.Join(*outDir, "memory.csv.gz"), samples)
}

// enforceLimit stands in for the kernel and the kubelet until ctx ends. It returns every fifth reading, as CSV.
func (r *rig) enforceLimit(ctx context.Context, t0 time.Time, f *figures) []byte {
	samples, backOff := []byte("t_s,rss_mb,in_flight\n"), seconds(r.Server.RestartBackOffS)
	kills, peak := 0, 0.0
	for n := 0; sleep(ctx, limitPoll) == nil; n++ {
		server := r.server()
		if !server.running() {
			if time.Since(server.ended) >= backOff {
				r.startAPIServer()
				backOff = min(2*backOff, longestBackOff)
			}
			continue
		}
		rss := statusMB(server.Pid, "VmRSS")
		peak = max(peak, rss)
		if n%5 == 0 {
			samples = fmt.Appendf(samples, "%.1f,%.0f,%d\n", time.Since(t0).Seconds(), rss, inFlight.Load())
		}
		if rss > r.Server.MemoryLimitMB {
			kills++
			f.time(time.Since(t0), "kill", strconv.Itoa(kills))
			server.stop(os.Kill)
		}
	}
	f.count(kills, "kills")
	f.add(peak, "peak_rss_mb")
	return samples
}

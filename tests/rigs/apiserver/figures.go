package main

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// figures is a flat map of names to numbers.
type figures struct {
	mu     sync.Mutex
	values map[string]float64
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// add adds to the figure whose name is these words, joined by underscores.
func (f *figures) add(value float64, words ...string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.values == nil {
		f.values = map[string]float64{}
	}
	name := notInName.ReplaceAllString(strings.Join(words, "_"), "_")
	f.values[name] = math.Round((f.values[name]+value)*1e7) / 1e7
}

func (f *figures) count(n int, words ...string) { f.add(float64(n), append(words, "count")...) }

func (f *figures) time(d time.Duration, words ...string) { f.add(d.Seconds(), append(words, "s")...) }

// spread adds the mean, p50 and p99 of some times, if there are any.
func (f *figures) spread(times []time.Duration, words ...string) {
	if len(times) == 0 {
		return
	}
	var sum time.Duration
	for _, d := range times {
		sum += d
	}
	f.time(sum/time.Duration(len(times)), append(words, "mean")...)
	f.time(quantile(times, .5), append(words, "p50")...)
	f.time(quantile(times, .99), append(words, "p99")...)
}

// quantile is the nearest-rank one. It sorts the values.
func quantile[T cmp.Ordered](values []T, q float64) T {
	slices.Sort(values)
	return values[int(math.Ceil(q*float64(len(values))))-1]
}

// streamFigures gives a stream's outcomes and times as its client, the audit log and APF saw them.
func (e *experiment) streamFigures(s *runner, load span, events audit) {
	f, rejected := &e.figures, 0
	var latencies []time.Duration
	for _, rec := range s.records {
		switch rec.Outcome {
		case "ok":
			latencies = append(latencies, rec.end.Sub(rec.start))
		case "429":
			rejected++
		}
	}
	f.count(len(s.records), s.Name, "sent")
	f.count(len(latencies), s.Name, "ok")
	f.count(rejected, s.Name, "429")
	f.add(float64(rejected)/float64(max(1, len(s.records))), s.Name, "429_share")
	f.spread(latencies, s.Name, "latency")
	if s.Replicas == 1 && s.Verb != "watch" {
		e.serverTimes(s.Name, events.where(func(a auditEvent) bool { return a.User.Username == s.User }))
	}
	if e.Clients.Restart != nil { // the metrics began anew
		return
	}
	schema := []string{"flow_schema", s.Name}
	mean := func(figure, metric string, labels ...string) {
		if n := load.delta(metric+"_count", labels...); n > 0 {
			f.add(load.delta(metric+"_sum", labels...)/n, s.Name, figure)
		}
	}
	mean("wait_mean_s", "request_wait_duration_seconds", append(schema, "execute", "true")...)
	mean("execution_mean_s", "request_execution_seconds", schema...)
	mean("seats", "work_estimated_seats", schema...)
}

// serverTimes gives the time that the successful requests among these spent in the server.
func (e *experiment) serverTimes(name string, events audit) {
	var times []time.Duration
	for _, a := range events.where(auditEvent.ok) {
		times = append(times, a.duration())
	}
	e.figures.spread(times, name, "server")
}

package main

import (
	"context"
	"log"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const maxRetries = 10

// work is what was drawn for one request: the webhook's time, and a process's CPU work around it.
type work struct{ Imposed, Before, After time.Duration }

// result is how a request ended.
type result struct {
	Outcome           string // ok, 429, timeout, unfinished, error, or another HTTP status
	Attempts          int
	RetryAfter        []int
	Bytes             int64
	SchemaID, LevelID string // UIDs from the last response
}

// record is one logical request, with all its attempts.
type record struct {
	work
	result
	replica    int
	start, end time.Time
	late       time.Duration
}

// runner drives one stream.
type runner struct {
	Stream
	server  func() *child
	clients []*client
	process *process // nil: the rig sends the requests itself
	objects int
	pad     string
	mu      sync.Mutex
	records []record
	next    *atomic.Int64 // writes go round a collection, so that they do not conflict
}

var cursors = map[string]*atomic.Int64{}

func (r *rig) newRunner(s Stream, pad string) *runner {
	run := &runner{Stream: s, server: r.server, objects: 1, pad: pad}
	for _, res := range r.Resources {
		if res.Resource == s.Resource && res.Namespace == s.Namespace {
			run.objects = max(1, res.Count)
		}
	}
	path := collection(s.Resource, s.Namespace)
	if cursors[path] == nil {
		cursors[path] = new(atomic.Int64)
	}
	run.next = cursors[path]
	if strings.Contains(s.Query, "{rv}") {
		list := r.admin.call("GET", path+"?limit=1", "")
		run.Query = strings.ReplaceAll(s.Query, "{rv}", string(listVersion.FindSubmatch(list)[1]))
	}
	for i := range s.Replicas {
		c := r.newClient(expand(s.User, i))
		c.gzip = s.Gzip
		if s.Hold || s.ReadMBPerS > 0 { // Go's usual window would take 4 MiB off the server at once
			c.Transport.(*http.Transport).HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 256 << 10, MaxReceiveBufferPerConnection: 1 << 30}
		}
		c.call("GET", "/livez", "") // opens the connection; probes are exempt
		c.limiter = newLimiter(s.QPS, s.Burst)
		run.clients = append(run.clients, c)
	}
	return run
}

// do runs one operation of a replica. ctx ends when the drain period does.
func (s *runner) do(ctx context.Context, replica int, w work) record {
	if s.process != nil {
		return s.process.do(ctx, w)
	}
	return s.request(ctx, s.clients[replica], replica, w)
}

// ended counts the requests that have had this outcome so far.
func (s *runner) ended(outcome string) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, rec := range s.records {
		if rec.Outcome == outcome {
			n++
		}
	}
	return n
}

func (s *runner) draw(rng *rand.Rand) work {
	w := work{Imposed: s.Service.draw(rng)}
	if p := s.Process; p != nil {
		w.Before, w.After = p.CPUBefore.draw(rng), p.CPUAfter.draw(rng)
	}
	return w
}

// start launches the stream's generators. They stop by themselves at stop_s.
func (s *runner) start(ctx context.Context, wg *sync.WaitGroup, t0 time.Time, seed uint64) {
	issue := func(replica int, due time.Time, w work) record {
		rec := s.do(ctx, replica, w)
		rec.late = rec.start.Sub(due)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.records = append(s.records, rec)
		return rec
	}
	a, begin, stop := s.Arrival, t0.Add(seconds(s.StartS)), t0.Add(seconds(s.StopS))
	for i := range s.Replicas {
		for w := range max(1, a.Workers) {
			rng := rand.New(rand.NewPCG(seed, uint64(i)<<32|uint64(w)))
			switch a.Type {
			case "closed":
				wg.Go(func() {
					for due := begin; due.Before(stop); due = time.Now().Add(seconds(a.ThinkMS / 1000)) {
						time.Sleep(time.Until(due))
						issue(i, due, s.draw(rng))
					}
				})
			case "reflector":
				wg.Go(func() {
					ctx, cancel := context.WithDeadline(ctx, stop)
					defer cancel()
					time.Sleep(time.Until(begin))
					s.reflect(ctx, rng, func() record { return issue(i, time.Now(), work{}) })
				})
			case "burst":
				for range a.Count {
					drawn := s.draw(rng)
					wg.Go(func() {
						time.Sleep(time.Until(begin))
						issue(i, begin, drawn)
					})
				}
			case "poisson", "constant":
				gap := func() time.Duration { return seconds(1 / a.Rate) }
				first := gap() * time.Duration(i) / time.Duration(s.Replicas)
				if a.Type == "poisson" {
					gap = func() time.Duration { return seconds(rng.ExpFloat64() / a.Rate) }
					first = gap()
				}
				wg.Go(func() {
					for due := begin.Add(first); due.Before(stop); due = due.Add(gap()) {
						time.Sleep(time.Until(due))
						at, drawn := due, s.draw(rng)
						wg.Go(func() { issue(i, at, drawn) })
					}
				})
			default:
				log.Fatalf("unsupported arrival type %q", a.Type)
			}
		}
	}
}

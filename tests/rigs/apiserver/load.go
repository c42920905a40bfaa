package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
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
	clients []*client
	process *process // nil: the rig sends the requests itself
	objects int
	pad     string
	mu      sync.Mutex
	records []record
}

func (r *rig) newRunner(s Stream, pad string) *runner {
	run := &runner{Stream: s, objects: 1, pad: pad}
	for _, res := range r.Resources {
		if res.Resource == s.Resource && res.Namespace == s.Namespace {
			run.objects = max(1, res.Count)
		}
	}
	for i := range s.Replicas {
		c := r.newClient(expand(s.User, i))
		c.call("GET", "/livez", "") // opens the connection; probes are exempt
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

// compose builds the stream's HTTP request.
func (s *runner) compose(replica int, imposed time.Duration) (method, path, body string) {
	path, method = collection(s.Resource, expand(s.Namespace, replica)), "GET"
	name, stamp := fmt.Sprint("obj-", rand.IntN(s.objects)), fmt.Sprintf("%016x", rand.Uint64())
	var ask *time.Duration
	if s.Service != nil {
		ask = &imposed
	}
	switch s.Verb {
	case "list":
	case "get":
		path += "/" + name
	case "create":
		method, body = "POST", object(s.Resource, "new-"+stamp, s.pad, ask)
	case "update":
		method, body = "PUT", object(s.Resource, name, stamp+s.pad[min(len(stamp), len(s.pad)):], ask)
		path += "/" + name
	default:
		log.Fatalf("unsupported verb %q", s.Verb)
	}
	if s.Query != "" {
		path += "?" + s.Query
	}
	return method, path, body
}

// request sends one logical request.
func (s *runner) request(ctx context.Context, c *client, replica int, w work) record {
	method, path, body := s.compose(replica, w.Imposed)
	accept := "application/json"
	if s.Protobuf {
		accept = protobuf
	}
	reqCtx := ctx
	if s.TimeoutS > 0 {
		var cancel func()
		reqCtx, cancel = context.WithTimeout(ctx, seconds(s.TimeoutS))
		defer cancel()
	}

	rec := record{replica: replica, work: w, start: time.Now()}
	for rec.Outcome == "" {
		rec.Attempts++
		resp, err := c.send(reqCtx, method, path, body, accept)
		if err == nil {
			rec.SchemaID, rec.LevelID = resp.Header.Get("X-Kubernetes-Pf-Flowschema-Uid"), resp.Header.Get("X-Kubernetes-Pf-Prioritylevel-Uid")
			rec.Bytes, err = io.Copy(io.Discard, resp.Body)
			resp.Body.Close()
		}
		if err == nil && resp.StatusCode == http.StatusTooManyRequests {
			after, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
			rec.RetryAfter = append(rec.RetryAfter, after)
			if s.Retry == "retry-after" && rec.Attempts <= maxRetries {
				if err = sleep(reqCtx, seconds(float64(after))); err == nil {
					continue
				}
			}
		}
		switch {
		case err == nil && resp.StatusCode < 300:
			rec.Outcome = "ok"
		case err == nil:
			rec.Outcome = strconv.Itoa(resp.StatusCode)
		case ctx.Err() != nil:
			rec.Outcome = "unfinished"
		case reqCtx.Err() != nil:
			rec.Outcome = "timeout"
		default:
			rec.Outcome = "error"
		}
	}
	rec.end = time.Now()
	return rec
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
	issue := func(replica int, due time.Time, w work) {
		rec := s.do(ctx, replica, w)
		rec.late = rec.start.Sub(due)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.records = append(s.records, rec)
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

package main

import (
	"context"
	"io"
	"log"
	"os"
	"slices"
	"syscall"
	"time"

	. "rigs/host"
)

// Restart ends kube-apiserver with a signal at AtS, and starts it again DownS after its exit.
type Restart struct {
	Signal string  `json:"signal"`
	AtS    float64 `json:"at_s"`
	DownS  float64 `json:"down_s"`
}

var signals = map[string]os.Signal{"KILL": syscall.SIGKILL, "TERM": syscall.SIGTERM}

// restart returns once every informer has synced again. Its times count from the signal.
func (e *experiment) restart(ctx context.Context) {
	plan, f, old := e.Clients.Restart, &e.figures, e.server()
	if signals[plan.Signal] == nil {
		log.Fatalf("unsupported signal %q", plan.Signal)
	}
	watchEnd := e.openWatch()
	time.Sleep(time.Until(e.at(plan.AtS)))
	signalled := time.Now()
	old.stop(signals[plan.Signal])
	f.time(old.ended.Sub(signalled), "exit")
	f.time((<-watchEnd).Sub(signalled), "watch_end")
	for _, s := range e.runners {
		if last := s.lastOK(); last.After(signalled) {
			f.time(last.Sub(signalled), s.Name, "last_ok")
		}
	}

	time.Sleep(time.Until(old.ended.Add(seconds(plan.DownS))))
	from := e.auditSize()
	e.startAPIServer()
	start, lead := e.awaitReady(), e.server().started.Sub(signalled).Seconds()
	f.add(lead+start.answer, "first_answer_s")
	f.add(lead+start.ready, "ready_s")

	var all []time.Duration
	for _, p := range e.programs {
		var times []time.Duration
		for len(times) < len(p.informers) {
			if sleep(ctx, time.Second) != nil {
				log.Fatalf("%d of the %d informers of %s have synced again", len(times), len(p.informers), p.name)
			}
			times = e.syncTimes(p, e.readAudit(from).where(p.sent), signalled)
		}
		if len(times) > len(p.informers) {
			log.Fatalf("an informer of %s has synced twice", p.name)
		}
		f.time(quantile(times, .5), p.name, "half_synced")
		f.time(quantile(times, 1), p.name, "all_synced")
		all = append(all, times...)
	}
	f.time(quantile(all, .5), "half_synced")
	f.time(quantile(all, 1), "all_synced")
	time.Sleep(time.Second) // for the watch that follows the last list
	for _, p := range e.programs {
		e.informerCounts(p, e.readAudit(from).where(p.sent), signalled)
	}
}

// openWatch opens an idle watch, and tells when it has ended.
func (e *experiment) openWatch() <-chan time.Time {
	resp := Must(e.newClient(observer).send(context.Background(), "GET", collection("configmaps", "default")+"?watch=true", "", protobuf))
	end := make(chan time.Time, 1)
	go func() {
		io.Copy(io.Discard, resp.Body)
		end <- time.Now()
	}()
	return end
}

func (s *runner) lastOK() (last time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, rec := range s.records {
		if rec.Outcome == "ok" && rec.end.After(last) {
			last = rec.end
		}
	}
	return last
}

// syncTimes has a time for each informer that is current again: the end of its new list, which the program
// logs, or, if it needed no list, the start of a watch that has lasted.
func (e *experiment) syncTimes(p *running, sent audit, since time.Time) (times []time.Duration) {
	for _, t := range e.logTimes(p.name, `"Caches populated"`) {
		if t.After(since) {
			times = append(times, t.Sub(since))
		}
	}
	listed := map[informer]bool{}
	for _, a := range sent {
		if a.kind() == "list" || a.kind() == "streaming list" {
			listed[informerOf(a)] = true
		} else if a.open() && !listed[informerOf(a)] && time.Since(a.At) > time.Second {
			times = append(times, a.At.Sub(since))
		}
	}
	return times
}

// informerCounts counts the attempts of a program's informers. A watch's 410 comes inside a 200, so only the program logs it.
func (e *experiment) informerCounts(p *running, sent audit, since time.Time) {
	sent = sent.where(func(a auditEvent) bool { return p.informers[informerOf(a)] })
	for _, kind := range []string{"list", "streaming list", "watch"} {
		e.figures.count(len(sent.where(func(a auditEvent) bool { return a.kind() == kind })), p.name, kind)
	}
	e.figures.count(len(sent.where(func(a auditEvent) bool { return a.ResponseStatus.Code == 429 })), p.name, "429")
	expired := slices.DeleteFunc(e.logTimes(p.name, "too old resource version"), since.After)
	e.figures.count(len(expired), p.name, "410")
}

package main

import (
	"context"
	"sync"
	"time"
)

// Clients is the part of a case that involves real programs. clients.md describes every field.
type Clients struct {
	Programs []Program `json:"programs"`
	Kubectl  []Kubectl `json:"kubectl"`
	Restart  *Restart  `json:"restart"`
	Scale    *Scale    `json:"scale"`
	Lease    string    `json:"lease"`
	Flood    *Flood    `json:"flood"`
}

// experiment is one run of a case with clients. Its result is a flat map of figures.
type experiment struct {
	*rig
	t0        time.Time
	runners   []*runner
	programs  []*running
	auditFrom int64
	setup     obj
	figures   figures
}

// runExperiment starts the case's programs, lets them settle, and then does all that the case asks side by side.
func (r *rig) runExperiment() {
	e := &experiment{rig: r, runners: r.setUp(), setup: r.facts()}
	if r.Clients.Scale != nil {
		e.createDeployment()
	}
	e.startPrograms()
	environment := r.environment()
	time.Sleep(seconds(r.IdleS))
	before := parseMetrics(r.metrics())
	e.setup["nominal_seats"] = before.nominalSeats()
	e.auditFrom, e.t0 = r.auditSize(), time.Now()
	cpu := r.cpuNow()

	ctx, cancel := context.WithDeadline(context.Background(), e.at(r.DurationS+r.DrainS))
	defer cancel()
	var wg sync.WaitGroup
	for i, s := range e.runners {
		s.start(ctx, &wg, e.t0, r.Seed<<16|uint64(i))
	}
	for _, k := range r.Clients.Kubectl {
		wg.Go(func() { e.runKubectl(k) })
	}
	switch c := r.Clients; {
	case c.Restart != nil:
		e.restart(ctx)
	case c.Scale != nil:
		e.scale()
	case c.Flood != nil:
		e.flood()
	default:
		time.Sleep(time.Until(e.at(r.DurationS)))
	}
	wg.Wait()
	totalS := time.Since(e.t0).Seconds()
	cpu = r.cpuNow().since(cpu, 1)

	load, events := span{before, parseMetrics(r.metrics())}, r.readAudit(e.auditFrom)
	lag := obj{}
	for _, s := range e.runners {
		lag[s.Name] = s.summary(e.t0, totalS+1, nil)["send_lag_p99_ms"]
		e.streamFigures(s, load, events)
	}
	for _, k := range r.Clients.Kubectl {
		e.serverTimes(k.Name, events.where(func(a auditEvent) bool { return a.User.Username == k.Name && a.ObjectRef.Resource != "" }))
	}
	if r.Clients.Lease != "" {
		e.leaseFigures(events)
	}
	r.writeReport(obj{"environment": environment, "setup": e.setup, "figures": e.figures.values,
		"run": obj{"total_s": round(totalS), "cpu_s": cpu, "send_lag_p99_ms": lag}})
}

// at is the instant of a time of the case.
func (e *experiment) at(s float64) time.Time { return e.t0.Add(seconds(s)) }

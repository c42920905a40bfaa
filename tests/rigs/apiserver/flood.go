package main

import (
	"slices"
	"sync"
	"time"
)

// Flood names streams that are rejected, one after the other, and one whose time has no flood.
type Flood struct {
	Streams []string `json:"streams"`
	Quiet   string   `json:"quiet"`
}

// flood gives the server's CPU time for each rejection, beyond what it uses in the quiet time.
func (e *experiment) flood() {
	plan := e.Clients.Flood
	var mu sync.Mutex
	var wg sync.WaitGroup
	cores := map[string]float64{}
	for _, s := range e.Streams {
		wg.Go(func() {
			time.Sleep(time.Until(e.at(s.StartS)))
			from := e.server().cpu()
			time.Sleep(time.Until(e.at(s.StopS)))
			mu.Lock()
			defer mu.Unlock()
			cores[s.Name] = (e.server().cpu() - from) / (s.StopS - s.StartS)
		})
	}
	wg.Wait()
	time.Sleep(time.Until(e.at(e.DurationS)))
	e.figures.add(cores[plan.Quiet], "quiet_server_cores")
	for _, s := range e.runners {
		if slices.Contains(plan.Streams, s.Name) {
			perSecond := float64(s.ended("429")) / (s.StopS - s.StartS)
			e.figures.add(cores[s.Name], s.Name, "server_cores")
			e.figures.add((cores[s.Name]-cores[plan.Quiet])/perSecond, s.Name, "cpu_per_rejection_s")
		}
	}
}

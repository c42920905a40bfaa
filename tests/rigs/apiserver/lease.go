package main

import (
	"net/http"
	"slices"
	"strconv"
	"time"
)

// leaseFigures follows the leader election of the program that the case names.
func (e *experiment) leaseFigures(events audit) {
	f := &e.figures
	p := e.programs[slices.IndexFunc(e.programs, func(p *running) bool { return p.name == e.Clients.Lease })]
	var renewals []time.Duration
	var lastRenewal time.Time
	for _, verb := range []string{"get", "update"} {
		for _, outcome := range []string{"ok", "429", "timeout"} {
			f.count(0, "lease", verb, outcome)
		}
	}
	for _, a := range events.where(func(a auditEvent) bool {
		return p.sent(a) && a.ObjectRef.Resource == "leases" && a.ObjectRef.Name == p.name
	}) {
		outcome := strconv.Itoa(a.ResponseStatus.Code)
		switch {
		case a.ok():
			outcome = "ok"
		case a.ResponseStatus.Code == http.StatusGatewayTimeout:
			outcome = "timeout"
		}
		f.count(1, "lease", a.Verb, outcome)
		if a.ok() && a.Verb == "update" {
			renewals, lastRenewal = append(renewals, a.duration()), a.At
		}
	}
	f.spread(renewals, "renewal")
	losses := e.logTimes(p.name, "leaderelection lost")
	f.count(len(losses), "leases_lost")
	if len(losses) > 0 {
		f.time(losses[0].Sub(lastRenewal), "last_renewal_to_loss")
		f.time(losses[0].Sub(e.t0), "loss")
	}
}

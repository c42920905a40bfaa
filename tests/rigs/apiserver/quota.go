package main

import (
	. "rigs/host"
)

// quota is a cgroup and the limit that the case sets on it, if any.
type quota struct {
	*CFS
	group Cgroup
}

func (r *rig) quotas() (server, client quota) {
	if s := r.processStream(); s != nil {
		client = quota{s.Process.CFS, Cgroup(*clientCgroup)}
	}
	return quota{r.Server.CFS, Cgroup(*serverCgroup)}, client
}

func (r *rig) limitCPU(on bool) {
	server, client := r.quotas()
	for _, q := range []quota{server, client} {
		if q.CFS != nil && on {
			q.group.SetLimit(q.QuotaUS, q.PeriodUS, 0)
		} else if q.CFS != nil {
			q.group.SetLimit(NoQuota, q.PeriodUS, 0)
		}
	}
}

func (q quota) stat() Stat {
	if q.CFS == nil {
		return nil
	}
	return q.group.Stat()
}

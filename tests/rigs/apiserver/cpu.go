package main

import (
	"slices"

	. "rigs/host"
)

// cpuUsage is CPU seconds so far, by consumer.
type cpuUsage map[string]float64

func (r *rig) cpuNow() cpuUsage {
	of, host := func(pid int) float64 { return float64(CPUTime(pid)) / 1e9 }, ReadTimes()
	usage := cpuUsage{"etcd": of(r.etcdPIDs[0]), "generator": of(0),
		"host": float64(host.Busy) / 1e6, "host_steal": float64(host.Steal) / 1e6}
	for _, pid := range r.etcdPIDs[1:] {
		usage["etcd_others"] += of(pid)
	}
	for _, c := range allChildren() {
		if !slices.Contains(r.etcdPIDs, c.Pid) {
			usage[c.name] += c.cpu()
		}
	}
	if r.clientPID != 0 {
		usage["client"] = of(r.clientPID)
	}
	return usage
}

func (u cpuUsage) since(before cpuUsage, scale float64) cpuUsage {
	out := cpuUsage{}
	for k, v := range u {
		out[k] = round((v - before[k]) * scale)
	}
	return out
}

package main

import (
	"context"
	"log"
	"sync"
	"time"
)

// hold keeps the answers of a row's `hold` streams unread until the server's heap has been measured.
var hold struct {
	waiting sync.WaitGroup
	release chan struct{}
}

// runTable measures each row by itself, one after the other, on one server.
func (r *rig) runTable() {
	r.setUp()
	startPeak := statusMB(r.server().Pid, "VmHWM")
	time.Sleep(seconds(r.IdleS))
	rows := []obj{}
	for i, row := range r.Rows {
		out := r.runRow(row, r.Seed<<16|uint64(i)<<8)
		log.Print(row.Name, " done")
		rows = append(rows, out)
	}
	r.writeReport(obj{"environment": r.environment(), "objects": r.sizes(), "start_peak_rss_mb": startPeak, "rows": rows})
}

func (r *rig) runRow(row Row, seed uint64) obj {
	out, memory := obj{"name": row.Name}, r.Kind == "memory-table"
	hold.release = make(chan struct{})
	var runners []*runner
	held := 0
	if memory {
		out["before"] = r.resting()
	}
	for _, s := range row.Streams {
		runners = append(runners, r.newRunner(s, r.pads[collection(s.Resource, s.Namespace)]))
		if s.Hold {
			held += s.Replicas * s.Arrival.Count
		}
	}
	hold.waiting.Add(held)
	if row.Disk != nil {
		r.setDisk(*row.Disk)
	}
	before, etcdBefore := r.metrics(), etcdMetrics()
	ctx, cancel := context.WithTimeout(context.Background(), seconds(r.DrainS))
	defer cancel()
	t0, cpu := time.Now(), r.cpuNow()
	follow := r.followMemory(t0)
	var wg sync.WaitGroup
	for i, s := range runners {
		s.start(ctx, &wg, t0, seed|uint64(i))
	}
	if held > 0 {
		hold.waiting.Wait()
		time.Sleep(time.Second)
		out["held"] = r.resting()
	}
	close(hold.release)
	wg.Wait()
	totalS := time.Since(t0).Seconds()
	out["total_s"], out["cpu_s"], out["memory"] = round(totalS), r.cpuNow().since(cpu, 1), follow.end()
	etcd := span{parseMetrics(etcdBefore), parseMetrics(etcdMetrics())}
	load := span{parseMetrics(before), parseMetrics(r.metrics())}
	out["alloc_mb"] = tenth(load.delta("go_memstats_alloc_bytes_total") / 1e6)
	out["etcd"] = etcdSummary(etcd, load)
	if row.After {
		out["after"], out["history"] = r.resting(), load.to.sum("watch_cache_capacity", "resource", row.Streams[0].Resource)
	}
	streams := obj{}
	for _, s := range runners {
		all, short := s.summary(t0, totalS+1, nil), obj{}
		for _, key := range []string{"sent", "ok", "other", "rejected_429", "throughput", "latency_ms", "send_lag_p99_ms"} {
			short[key] = all[key]
		}
		if len(s.records) > 0 {
			short["response_bytes"] = s.records[0].Bytes
		}
		streams[s.Name] = short
		for _, c := range s.clients {
			c.CloseIdleConnections()
		}
	}
	out["streams"] = streams
	return out
}

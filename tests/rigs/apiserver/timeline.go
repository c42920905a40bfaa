package main

import (
	"context"
	"log"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	. "rigs/host"
)

const adjustPeriod = 10 * time.Second

// runTimeline idles, sends all the streams side by side, and then measures each one's request alone.
func (r *rig) runTimeline() {
	runners := r.setUp()
	capacity := r.Kind == "memory" || r.Kind == "etcd"
	var resting obj
	if capacity {
		resting = r.resting()
	}
	if len(r.Etcd.Disk) > 0 {
		r.setDisk(r.Etcd.Disk[0])
	}
	r.limitCPU(true)

	// Start the load first_adjust_s before a borrowing adjustment, after at least idle_s.
	idleFrom, idleCPU := time.Now(), r.cpuNow()
	t0 := r.firstAdjustment().Add(-seconds(r.FirstAdjustS))
	for t0.Sub(idleFrom) < seconds(r.IdleS) {
		t0 = t0.Add(adjustPeriod)
	}
	t0 = idleFrom.Add(t0.Sub(idleFrom)) // onto the monotonic clock
	time.Sleep(time.Until(t0.Add(-500 * time.Millisecond)))
	idleCPU = r.cpuNow().since(idleCPU, 1/time.Since(idleFrom).Seconds())
	scrapeCPU := r.cpuNow()
	before := r.metrics()
	scrapeCPU = r.cpuNow().since(scrapeCPU, 1000)
	auditFrom, etcdBefore := r.auditSize(), etcdMetrics()
	t0Clock := Now() + int64(time.Until(t0))
	memory := r.followMemory(t0)

	end := t0.Add(seconds(r.DurationS))
	ctx, cancel := context.WithDeadline(context.Background(), end.Add(seconds(r.DrainS)))
	defer cancel()
	var wg sync.WaitGroup
	for i, s := range runners {
		s.start(ctx, &wg, t0, r.Seed<<16|uint64(i))
	}
	applied := []obj{}
	wg.Go(func() {
		for _, m := range r.Manifests {
			if m.AtS != nil {
				time.Sleep(time.Until(t0.Add(seconds(*m.AtS))))
				r.apply(m.File)
				applied = append(applied, obj{"file": m.File, "done_s": round(time.Since(t0).Seconds())})
			}
		}
	})
	wg.Go(func() {
		for _, d := range r.Etcd.Disk {
			time.Sleep(time.Until(t0.Add(seconds(d.AtS))))
			r.setDisk(d)
		}
	})
	samplePeriod := seconds(r.SampleS)
	texts, sampleT := [][]byte{before}, []float64{-0.5}
	wg.Go(func() {
		for due := t0.Add(samplePeriod * 3 / 4); due.Before(end); due = due.Add(samplePeriod) {
			if time.Since(due) < samplePeriod/2 { // skip the turns that a slow scrape overran
				time.Sleep(time.Until(due))
				sampleT = append(sampleT, round(time.Since(t0).Seconds()))
				texts = append(texts, r.metrics()) // parsed later: parsing now would delay the senders
			}
		}
	})
	time.Sleep(time.Until(t0))
	server, client := r.quotas()
	loadCPU, serverStat, clientStat := r.cpuNow(), server.stat(), client.stat()
	time.Sleep(time.Until(end))
	loadCPU, serverStat, clientStat = r.cpuNow().since(loadCPU, 1), server.stat().Since(serverStat), client.stat().Since(clientStat)
	wg.Wait()
	totalS := time.Since(t0).Seconds()
	r.limitCPU(false)
	time.Sleep(300 * time.Millisecond)
	auditTo := r.auditSize()
	after, etcdAfter := r.metrics(), etcdMetrics()
	if len(r.Etcd.Disk) > 0 {
		WriteGzip(filepath.Join(*outDir, "syncs.csv.gz"), r.syncsCSV(t0Clock))
	}
	r.setDisk(Disk{})
	time.Sleep(seconds(r.TailS))
	peaks := memory.end()
	peaks["resting"] = resting
	peakRSS := int(statusMB(r.server().Pid, "VmHWM") * 1e6 / mib)
	var samples []scrape
	for _, text := range texts {
		samples = append(samples, parseMetrics(text))
	}
	load := span{samples[0], parseMetrics(after)}

	names, streams, levels, resources := r.uidNames(), obj{}, obj{}, obj{}
	for _, s := range runners {
		out := s.summary(t0, totalS, names)
		if r.BaselineS > 0 {
			out["baseline"] = r.baseline(s, names)
		}
		streams[s.Name] = out
	}
	for _, name := range load.to.levels() {
		levels[name] = levelSummary(name, load, samples)
	}
	for _, res := range r.Resources {
		resources[res.Resource] = obj{
			"objects":     load.from.sum("apiserver_resource_objects", "resource", res.Resource),
			"total_bytes": load.from.sum("apiserver_resource_size_estimate_bytes", "resource", res.Resource),
		}
	}
	r.writeReport(obj{
		"environment": r.environment(), "objects": r.sizes(), "memory": peaks,
		"etcd": etcdSummary(span{parseMetrics(etcdBefore), parseMetrics(etcdAfter)}, load),
		"run": obj{"seed": r.Seed, "load_start": t0.UTC().Format(time.RFC3339Nano), "idle_s": round(t0.Sub(idleFrom).Seconds()),
			"total_s": round(totalS), "applied": applied},
		"cpu": obj{"load_seconds": loadCPU, "idle_cores": idleCPU, "scrape_ms": scrapeCPU["apiserver"], "cfs": serverStat, "client_cfs": clientStat,
			"gc_cycles": load.delta("go_gc_duration_seconds_count"), "apiserver_peak_rss_mib": peakRSS},
		"server_latency": serverLatency(load),
		"streams":        streams, "levels": levels, "resources": resources, "sample_t_s": sampleT,
	})
	WriteGzip(filepath.Join(*outDir, "requests.csv.gz"), requestsCSV(runners, t0))
	if capacity {
		WriteGzip(filepath.Join(*outDir, "memory.csv.gz"), memory.samples)
		WriteGzip(filepath.Join(*outDir, "gc.csv.gz"), memory.cycles)
		for name, text := range map[string][]byte{"apiserver-before": before, "apiserver-after": after, "etcd-before": etcdBefore, "etcd-after": etcdAfter} {
			WriteGzip(filepath.Join(*outDir, name+".txt.gz"), keepLines(text))
		}
	}
	if r.Server.Audit {
		WriteGzip(filepath.Join(*outDir, "audit.log.gz"), Must(os.ReadFile(r.work("audit.log")))[auditFrom:auditTo])
		WriteGzip(filepath.Join(*outDir, "metrics-before.txt.gz"), before)
		WriteGzip(filepath.Join(*outDir, "metrics-after.txt.gz"), after)
		WriteGzip(filepath.Join(*outDir, "apf-objects.json.gz"), r.apfObjects())
	}
}

// baseline sends the stream's request back to back, alone, with no imposed time and no quota.
// It follows the load, so that it leaves no trace in the borrowing history.
func (r *rig) baseline(s *runner, names map[string]string) obj {
	from := parseMetrics(r.metrics())
	var latencies []float64
	var rec record
	runtime.GC()
	cpu, began := r.cpuNow(), time.Now()
	for n := 0; n < 20 || time.Since(began) < seconds(r.BaselineS); n++ {
		if rec = s.do(context.Background(), 0, work{}); rec.Outcome != "ok" {
			log.Printf("stream %s: no baseline, a request ended in %s", s.Name, rec.Outcome)
			return nil
		}
		latencies = append(latencies, ms(rec.end.Sub(rec.start)))
	}
	cpu = r.cpuNow().since(cpu, 1000/float64(len(latencies)))
	delete(cpu, "host")
	delete(cpu, "host_steal")
	sp, schema := span{from, parseMetrics(r.metrics())}, names[rec.SchemaID]
	return obj{
		"n": len(latencies), "latency_ms": stats(latencies), "response_bytes": rec.Bytes,
		"seats":        sp.mean("work_estimated_seats", 1, "flow_schema", schema),
		"watchers":     sp.mean("watch_count_samples", 1, "flow_schema", schema),
		"execution_ms": sp.mean("request_execution_seconds", 1000, "flow_schema", schema),
		"alloc_bytes":  math.Round(sp.delta("go_memstats_alloc_bytes_total") / float64(len(latencies))),
		"cpu_ms":       cpu,
	}
}

// Command apiserver loads a private kube-apiserver on 127.0.0.1 as case.json says and
// writes measured.json. The run script starts the servers and calls it.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"time"

	. "rigs/host"
)

const (
	adjustPeriod = 10 * time.Second
	maxRSSMiB    = 3500 // the run is abandoned if kube-apiserver grows beyond this
)

var (
	caseDir      = flag.String("case", "", "directory that holds case.json")
	workDir      = flag.String("work", "", "temporary directory")
	outDir       = flag.String("out", "", "directory for the results")
	port         = flag.Int("port", 26443, "kube-apiserver's port on 127.0.0.1")
	apiserverPID = flag.Int("apiserver-pid", 0, "kube-apiserver's process id")
	etcdPID      = flag.Int("etcd-pid", 0, "etcd's process id")
	etcdVersion  = flag.String("etcd-version", "", "etcd's version, for the report")
	serverCgroup = flag.String("server-cgroup", "", "kube-apiserver's cgroup v1 cpu directory")
	clientCgroup = flag.String("client-cgroup", "", "the cgroup v1 cpu directory for a stream's process")
	hostCores    = flag.Int("host-cores", runtime.NumCPU(), "the host's core count, for the report")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	r := &rig{Case: readCase(*caseDir), caseDir: *caseDir, workDir: *workDir, url: fmt.Sprint("https://127.0.0.1:", *port)}
	switch flag.Arg(0) {
	case "prepare":
		r.prepare()
	case "run":
		r.run()
	case "client":
		r.serveOrders()
	default:
		log.Fatal("usage: apiserver [flags] prepare|run|client")
	}
}

func (r *rig) metrics() []byte { return r.admin.call("GET", "/metrics", "") }

// setUp brings the server to the state in which the idle period begins.
func (r *rig) setUp() (runners []*runner) {
	r.admin = r.newClient(observer)
	await(func() error { _, err := r.admin.try("GET", "/readyz", "", "*/*"); return err })
	r.startWebhook()
	for _, m := range r.Manifests {
		if m.AtS == nil {
			r.apply(m.File)
		}
	}
	pads := r.populate()
	for _, s := range r.Streams {
		run := r.newRunner(s, pads[collection(s.Resource, s.Namespace)])
		for range 3 { // warm up as the exempt user, which leaves no demand in the stream's level
			if rec := run.request(context.Background(), r.admin, 0, work{}); rec.Outcome != "ok" {
				log.Fatalf("stream %s: warm-up ended in %s", s.Name, rec.Outcome)
			}
		}
		if s.Process != nil {
			run.process = r.startProcess(run)
			r.clientPID = run.process.pid
		}
		runners = append(runners, run)
	}
	return runners
}

func (r *rig) run() {
	go func() {
		for range time.Tick(200 * time.Millisecond) {
			if peakRSSMiB(*apiserverPID) > maxRSSMiB {
				log.Fatalf("kube-apiserver uses more than %d MiB", maxRSSMiB)
			}
		}
	}()
	runners := r.setUp()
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
	auditFrom := r.auditSize()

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
	after := r.metrics()
	peakRSS := peakRSSMiB(*apiserverPID)
	var samples []scrape
	for _, text := range texts {
		samples = append(samples, parseMetrics(text))
	}
	load := span{samples[0], parseMetrics(after)}

	names, streams, levels, resources := r.uidNames(), obj{}, obj{}, obj{}
	for _, s := range runners {
		out := s.summary(t0, totalS, names)
		out["baseline"] = r.baseline(s, names)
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
	var version struct{ GitVersion, GoVersion string }
	Check(json.Unmarshal(r.admin.call("GET", "/version", ""), &version))
	r.writeReport(obj{
		"environment": obj{"apiserver": version.GitVersion, "go": version.GoVersion, "etcd": *etcdVersion,
			"host_cores": *hostCores, "gomaxprocs": load.to.sum("go_sched_gomaxprocs_threads")},
		"run": obj{"seed": r.Seed, "load_start": t0.UTC().Format(time.RFC3339Nano), "idle_s": round(t0.Sub(idleFrom).Seconds()),
			"total_s": round(totalS), "applied": applied},
		"cpu": obj{"load_seconds": loadCPU, "idle_cores": idleCPU, "scrape_ms": scrapeCPU["apiserver"], "cfs": serverStat, "client_cfs": clientStat,
			"gc_cycles": load.delta("go_gc_duration_seconds_count"), "apiserver_peak_rss_mib": peakRSS},
		"server_latency": serverLatency(load),
		"streams":        streams, "levels": levels, "resources": resources, "sample_t_s": sampleT,
	})
	WriteGzip(filepath.Join(*outDir, "requests.csv.gz"), requestsCSV(runners, t0))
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

func (r *rig) auditSize() int64 {
	if !r.Server.Audit {
		return 0
	}
	return Must(os.Stat(r.work("audit.log"))).Size()
}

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

// writeReport writes indented JSON with each array of numbers on one line.
func (r *rig) writeReport(report obj) {
	text := regexp.MustCompile(`\[[-\d\s.,nul]+\]`).ReplaceAllStringFunc(string(Must(json.MarshalIndent(report, "", " "))),
		func(s string) string { return strings.Join(strings.Fields(s), "") })
	Check(os.WriteFile(filepath.Join(*outDir, "measured.json"), []byte(text+"\n"), 0o644))
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

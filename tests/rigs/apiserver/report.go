package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	. "rigs/host"
)

const (
	apf     = "apiserver_flowcontrol_"
	bucketS = 5.0
)

// writeReport writes indented JSON with each array of numbers on one line.
func (r *rig) writeReport(report obj) {
	text := regexp.MustCompile(`\[[-\d\s.,nul]+\]`).ReplaceAllStringFunc(string(Must(json.MarshalIndent(report, "", " "))),
		func(s string) string { return strings.Join(strings.Fields(s), "") })
	Check(os.WriteFile(filepath.Join(*outDir, "measured.json"), []byte(text+"\n"), 0o644))
}

func round(x float64) float64    { return math.Round(x*1000) / 1000 }
func ms(d time.Duration) float64 { return d.Seconds() * 1000 }

// stats gives nearest-rank percentiles, or nil without values.
func stats(v []float64) obj {
	if len(v) == 0 {
		return nil
	}
	var sum float64
	for _, x := range v {
		sum += x
	}
	at := func(q float64) float64 { return round(quantile(v, q)) }
	return obj{"mean": round(sum / float64(len(v))), "p50": at(.5), "p90": at(.9), "p99": at(.99), "max": at(1)}
}

// serverLatency gives the change of the server's two latency histograms, by verb and resource.
func serverLatency(load span) obj {
	out := obj{}
	for _, resource := range []string{"configmaps", "pods"} {
		for _, verb := range []string{"GET", "LIST", "POST", "PUT", "PATCH"} {
			pairs, entry := []string{"verb", verb, "resource", resource}, obj{}
			for key, name := range map[string]string{"duration": "apiserver_request_duration_seconds", "sli": "apiserver_request_sli_duration_seconds"} {
				count := load.delta(name+"_count", pairs...)
				if count == 0 {
					continue
				}
				var bounds, counts []float64
				for _, s := range load.to {
					_, rest, _ := strings.Cut(s.labels, `,le="`)
					le, _, _ := strings.Cut(rest, `"`)
					if bound, err := strconv.ParseFloat(le, 64); err == nil && s.name == name+"_bucket" && !math.IsInf(bound, 0) && !slices.Contains(bounds, bound) {
						bounds = append(bounds, bound)
						counts = append(counts, load.delta(s.name, append([]string{"le", le}, pairs...)...))
					}
				}
				entry[key] = obj{"count": count, "mean_ms": load.mean(name, 1000, pairs...), "le_s": bounds, "cumulative": counts}
			}
			if len(entry) > 0 {
				out[verb+" "+resource] = entry
			}
		}
	}
	return out
}

func (s *runner) summary(t0 time.Time, totalS float64, names map[string]string) obj {
	buckets := int(math.Ceil(totalS / bucketS))
	okAt, rejectedAt, latencyAt := make([]int, buckets), make([]int, buckets), make([]any, buckets)
	startedAt := make([][]float64, buckets)
	okBy, latencyBy := make([]int, s.Replicas), make([]any, s.Replicas)
	perReplica := make([][]float64, s.Replicas)
	bucket := func(t time.Time) int { return min(buckets-1, int(t.Sub(t0).Seconds()/bucketS)) }
	outcomes, matched, retryAfter := map[string]int{}, map[string]int{}, map[int]int{}
	var good, rejected, imposed, late []float64
	var attempts, responses429, inWindow int
	var connections int64
	for _, r := range s.records {
		latency := ms(r.end.Sub(r.start))
		outcomes[r.Outcome]++
		attempts += r.Attempts
		responses429 += len(r.RetryAfter)
		imposed, late = append(imposed, ms(r.Imposed)), append(late, ms(r.late))
		for _, v := range r.RetryAfter {
			retryAfter[v]++
		}
		if r.LevelID != "" {
			matched[names[r.SchemaID]+"/"+names[r.LevelID]]++
		}
		switch r.Outcome {
		case "ok":
			good = append(good, latency)
			okAt[bucket(r.end)]++
			startedAt[bucket(r.start)] = append(startedAt[bucket(r.start)], latency)
			perReplica[r.replica] = append(perReplica[r.replica], latency)
			if r.end.Sub(t0).Seconds() < s.StopS {
				inWindow++
			}
		case "429":
			rejected = append(rejected, latency)
			rejectedAt[bucket(r.end)]++
		}
	}
	for i, v := range startedAt {
		latencyAt[i] = stats(v)["mean"]
	}
	for i, v := range perReplica {
		okBy[i], latencyBy[i] = len(v), stats(v)["mean"]
		connections += s.clients[i].dials.Load()
	}
	out := obj{
		"sent": len(s.records), "attempts": attempts, "responses_429": responses429, "retry_after_s": retryAfter,
		"throughput": round(float64(inWindow) / max(1e-3, s.StopS-s.StartS)),
		"latency_ms": stats(good), "rejected_latency_ms": stats(rejected),
		"imposed_mean_ms": stats(imposed)["mean"], "send_lag_p99_ms": stats(late)["p99"],
		"matched": matched, "connections": connections,
		"per_replica": obj{"ok": okBy, "mean_latency_ms": latencyBy},
		"per_5s":      obj{"ok": okAt, "rejected_429": rejectedAt, "mean_latency_ms": latencyAt},
	}
	for key, outcome := range map[string]string{"ok": "ok", "rejected_429": "429", "timeouts": "timeout", "unfinished": "unfinished"} {
		out[key] = outcomes[outcome]
		delete(outcomes, outcome)
	}
	out["other"] = outcomes
	return out
}

func levelSummary(name string, load span, samples []scrape) obj {
	pl := []string{"priority_level", name}
	with := func(k, v string) []string { return []string{"priority_level", name, k, v} }
	trace := func(metric string) (v []float64) {
		for _, s := range samples {
			v = append(v, s.sum(metric, pl...))
		}
		return v
	}
	out := obj{"current_limit_seats": trace("current_limit_seats")}
	for _, m := range []string{"nominal_limit_seats", "lower_limit_seats", "upper_limit_seats"} {
		out[m] = load.to.sum(m, pl...)
	}
	out["dispatched"] = load.delta("dispatched_requests_total", pl...)
	if out["dispatched"] == 0.0 {
		return out
	}
	rejected := obj{}
	for _, reason := range []string{"concurrency-limit", "queue-full", "time-out", "cancelled"} {
		rejected[reason] = load.delta("rejected_requests_total", with("reason", reason)...)
	}
	out["rejected"] = rejected
	out["mean_wait_ms"] = load.mean("request_wait_duration_seconds", 1000, with("execute", "true")...)
	out["mean_wait_rejected_ms"] = load.mean("request_wait_duration_seconds", 1000, with("execute", "false")...)
	out["mean_execution_ms"] = load.mean("request_execution_seconds", 1000, pl...)
	out["mean_seats"] = load.mean("work_estimated_seats", 1, pl...)
	out["executing_seats"], out["inqueue_requests"] = trace("current_executing_seats"), trace("current_inqueue_requests")
	return out
}

// requestsCSV lists every logical request, stream by stream, in order of sending.
func requestsCSV(runners []*runner, t0 time.Time) []byte {
	out := []byte("stream,replica,sent_ms,imposed_ms,latency_ms,outcome,attempts,retry_after_s,cpu_before_ms,cpu_after_ms\n")
	for _, s := range runners {
		slices.SortFunc(s.records, func(a, b record) int { return a.start.Compare(b.start) })
		for _, r := range s.records {
			out = fmt.Appendf(out, "%s,%d,%.1f,%.1f,%.1f,%s,%d,%s,%.3f,%.3f\n", s.Name, r.replica,
				ms(r.start.Sub(t0)), ms(r.Imposed), ms(r.end.Sub(r.start)), r.Outcome, r.Attempts, strings.Trim(fmt.Sprint(r.RetryAfter), "[]"),
				ms(r.Before), ms(r.After))
		}
	}
	return out
}

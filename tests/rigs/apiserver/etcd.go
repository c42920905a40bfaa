package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"

	. "rigs/host"
)

// startOnSlowDisk starts a member under slowdisk, and returns etcd's own process id.
func (r *rig) startOnSlowDisk(member int, args []string) (pid int) {
	pidFile := r.work(fmt.Sprint("pid-", member))
	Check(os.RemoveAll(pidFile)) // left by the run that filled DATA
	r.spawn("slowdisk", exec.Command(r.work("slowdisk"), append([]string{r.work("disk"), r.work(fmt.Sprint("syncs-", member)), pidFile}, args...)...))
	await(func() error {
		text, _ := os.ReadFile(pidFile)
		_, err := fmt.Sscan(string(text), &pid)
		return err
	})
	return pid
}

// setDisk tells slowdisk how long a sync takes from now on.
func (r *rig) setDisk(d Disk) {
	Check(os.Rename(r.write("disk.new", fmt.Appendln(nil, d.P50MS, max(d.P50MS, d.P99MS))), r.work("disk")))
}

// etcdMetrics scrapes the first member.
func etcdMetrics() []byte {
	resp := Must(http.Get(etcdURL(1) + "/metrics"))
	defer resp.Body.Close()
	return Must(io.ReadAll(resp.Body))
}

// etcdSummary gives what etcd and the apiserver say of the same stretch of time.
func etcdSummary(etcd, server span) obj {
	const wal, commit, call = "etcd_disk_wal_fsync_duration_seconds", "etcd_disk_backend_commit_duration_seconds", "etcd_request_duration_seconds"
	calls := obj{}
	for _, op := range []string{"create", "update", "delete", "get", "list", "getCurrentResourceVersion"} {
		if n := server.delta(call+"_count", "operation", op); n > 0 {
			calls[op] = obj{"n": n, "mean_ms": server.mean(call, 1000, "operation", op)}
		}
	}
	return obj{"wal_syncs": etcd.delta(wal + "_count"), "wal_sync_mean_ms": etcd.mean(wal, 1000),
		"commits": etcd.delta(commit + "_count"), "commit_mean_ms": etcd.mean(commit, 1000),
		"proposals": etcd.delta("etcd_server_proposals_committed_total"), "proposals_failed": etcd.delta("etcd_server_proposals_failed_total"),
		"sent_mb": round(etcd.delta("etcd_network_client_grpc_sent_bytes_total") / 1e6), "is_leader": etcd.to.sum("etcd_server_is_leader"),
		"leader_changes": etcd.delta("etcd_server_leader_changes_seen_total"), "apiserver_calls": calls,
		"txn_mean_ms": etcd.mean("grpc_server_handling_seconds", 1000, "grpc_method", "Txn")} // needs --metrics=extensive
}

// syncsCSV lists the first member's syncs since t0, a reading of Now.
func (r *rig) syncsCSV(t0 int64) []byte {
	out := []byte("start_ms,ms,file\n")
	for line := range strings.Lines(string(Must(os.ReadFile(r.work("syncs-1"))))) {
		var from, to int64
		var file string
		if _, err := fmt.Sscan(line, &from, &to, &file); err == nil && from >= t0 {
			out = fmt.Appendf(out, "%.1f,%.1f,%s\n", float64(from-t0)/1e6, float64(to-from)/1e6, file)
		}
	}
	return out
}

// keepLines cuts a scrape down to the series that an importer of etcd's model or of memory could use.
func keepLines(text []byte) (out []byte) {
	for line := range strings.Lines(string(text)) {
		for _, prefix := range []string{"etcd_disk_wal", "etcd_disk_backend_commit", "etcd_server_proposals", "etcd_server_is_leader", "etcd_network_client", "etcd_network_peer_round",
			"etcd_request_duration", "etcd_mvcc_put", "etcd_mvcc_range", "process_", "go_gc_heap_live", "go_gc_gogc", "go_gc_gomemlimit", "go_memstats_next_gc",
			"go_memstats_alloc_bytes_total", "apiserver_resource_", "apiserver_storage_objects", "watch_cache_capacity{"} {
			other := strings.Contains(line, `resource="`) && !strings.Contains(line, `resource="pods"`) && !strings.Contains(line, `resource="configmaps"`) &&
				!strings.Contains(line, `resource="leases`) && !strings.Contains(line, `resource="widgets`)
			if strings.HasPrefix(line, prefix) && !other {
				out = append(out, line...)
			}
		}
	}
	return out
}

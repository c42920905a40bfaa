package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
)

// startPrometheus has a real Prometheus scrape the server. Its database stays in the recording's folder.
func (r *rig) startPrometheus() {
	config := toJSON(obj{"scrape_configs": []obj{{
		"job_name": "apiserver", "scheme": "https", "scrape_interval": seconds(r.Server.PrometheusS).String(),
		"tls_config":     obj{"ca_file": r.work("cert.pem")},
		"authorization":  obj{"credentials": r.token(observer)},
		"static_configs": []obj{{"targets": []string{fmt.Sprint("127.0.0.1:", *port)}}},
		// As in most clusters, only the sums and counts of histograms are kept.
		"metric_relabel_configs": []obj{{"source_labels": []string{"__name__"}, "regex": ".*_bucket", "action": "drop"}},
	}}})
	r.spawn("prometheus", exec.Command("prometheus", "--config.file="+r.write("prometheus.yaml", []byte(config)),
		"--storage.tsdb.path="+filepath.Join(*outDir, "prometheus-data"), fmt.Sprint("--web.listen-address=127.0.0.1:", *port+8)))
}

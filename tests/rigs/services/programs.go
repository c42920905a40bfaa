package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "rigs/host"
)

// request is one entry of the pool that the load draws from. Kind tells the endpoints apart.
type request struct {
	Kind int
	Text string
}

// programs write a server's data into the current folder, and return its command and its requests.
var programs = map[string]func(r *rand.Rand) ([]string, []request){
	"shop":       func(r *rand.Rand) ([]string, []request) { return shop(r, 100_000) },
	"shop-small": func(r *rand.Rand) ([]string, []request) { return shop(r, 15_000) },
	"caddy":      caddy,
	"prometheus": prometheus,
	"rclone":     rclone,
}

func get(kind int, path string) request {
	return request{kind, fmt.Sprintf("GET %s HTTP/1.1\r\nHost: %s\r\nAccept-Encoding: gzip\r\n\r\n", path, address)}
}

func post(kind int, path, body string) request {
	return request{kind, fmt.Sprintf("POST %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", path, address, len(body), body)}
}

func write(path, text string) {
	Check(os.MkdirAll(filepath.Dir(path), 0o755))
	Check(os.WriteFile(path, []byte(text), 0o644))
}

func words(r *rand.Rand, n int) string {
	all := make([]string, n)
	for i := range all {
		all[i] = fmt.Sprintf("%x", 1+r.IntN(2000)*7919)
	}
	return strings.Join(all, " ")
}

func shop(r *rand.Rand, products int) (command []string, pool []request) {
	for range 100 {
		lines := make([]map[string]any, 10+r.IntN(51))
		for i := range lines {
			lines[i] = map[string]any{"id": r.IntN(100_000), "count": 2, "note": "gift"}
		}
		api := get(0, fmt.Sprintf("/api/shelf/%d?n=100", r.IntN(200)))
		quote := post(1, "/api/quote", string(Must(json.Marshal(lines))))
		page := get(2, fmt.Sprintf("/shelf/%d?n=60", r.IntN(200)))
		pool = append(pool, api, api, api, api, api, quote, quote, quote, page, page)
	}
	return []string{"shop", "-listen", address, "-products", fmt.Sprint(products)}, pool
}

// caddy renders Markdown through a template, and compresses it.
func caddy(r *rand.Rand) (command []string, pool []request) {
	for i := range 20 {
		var page strings.Builder
		for range 10 + r.IntN(41) {
			fmt.Fprintf(&page, "## %s\n\n%s **%s** [%s](/p%d.html)\n\n- %s\n- %s\n\n",
				words(r, 3), words(r, 60), words(r, 2), words(r, 2), i, words(r, 8), words(r, 8))
		}
		write(fmt.Sprintf("site/p%d.md", i), page.String())
		write(fmt.Sprintf("site/p%d.html", i), fmt.Sprintf(`<html><body>{{markdown (include "/p%d.md")}}</body></html>`, i))
		pool = append(pool, get(0, fmt.Sprintf("/p%d.html", i)))
	}
	write("Caddyfile", "{\nadmin off\nauto_https off\n}\n:"+port+" {\nbind 127.0.0.1\nroot * site\nencode gzip\ntemplates\nfile_server\n}\n")
	return []string{"caddy", "run", "--config", "Caddyfile", "--adapter", "caddyfile"}, pool
}

// prometheus answers a dashboard's queries on an hour of 2,000 counters. It scrapes nothing.
func prometheus(r *rand.Rand) (command []string, pool []request) {
	const start, hour = 1_700_006_400, 3600
	var samples strings.Builder
	for series := range 2000 {
		for at, total := 0, 0; at < hour; at += 30 {
			total += r.IntN(100)
			fmt.Fprintf(&samples, "requests_total{job=\"j%d\",pod=\"p%d\",code=\"%d\"} %d %d\n", series/50, series/5, series%5, total, start+at)
		}
	}
	write("samples.txt", samples.String()+"# EOF\n")
	write("prometheus.yml", "")
	if out, err := exec.Command("promtool", "tsdb", "create-blocks-from", "openmetrics", "samples.txt", "tsdb").CombinedOutput(); err != nil {
		log.Fatalf("promtool: %v\n%s", err, out)
	}
	for job := range 40 {
		query := url.QueryEscape(fmt.Sprintf(`sum by (code) (rate(requests_total{job="j%d"}[5m]))`, job))
		instant := get(0, fmt.Sprintf("/api/v1/query?query=%s&time=%d", query, start+hour))
		graph := get(1, fmt.Sprintf("/api/v1/query_range?query=%s&start=%d&end=%d&step=30", query, start, start+hour))
		pool = append(pool, instant, instant, graph, get(2, "/api/v1/label/pod/values"))
	}
	return []string{"prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--web.listen-address=" + address}, pool
}

// rclone lists folders as HTML, and serves their files.
func rclone(r *rand.Rand) (command []string, pool []request) {
	for folder := range 40 {
		for file := range 20 + r.IntN(180) {
			write(fmt.Sprintf("files/d%d/f%d.txt", folder, file), words(r, 100+r.IntN(1000)))
		}
		pool = append(pool, get(0, fmt.Sprintf("/d%d/", folder)), get(1, fmt.Sprintf("/d%d/f%d.txt", folder, r.IntN(20))))
	}
	return []string{"rclone", "serve", "http", "files", "--addr", address, "--config", "/dev/null"}, pool
}

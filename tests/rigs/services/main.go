// Command services measures a real Go HTTP server under several CPU settings. See README.md.
//
// usage: services CASE_DIR OUT_DIR PARENT_CGROUP WORK_DIR
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"

	. "rigs/host"
)

const (
	port    = "26010"
	address = "127.0.0.1:" + port
)

// Setting is a limit in millicores (0: none), GOMAXPROCS, and a request in millicores (0: alone on the node).
type Setting [3]int64

// Case is case.json.
type Case struct {
	Name       string    `json:"name"`
	Program    string    `json:"program"`
	RatePerS   float64   `json:"rate_per_s"`
	DurationS  float64   `json:"duration_s"`
	Seed       int       `json:"rng_seed"`
	FreshSeeds bool      `json:"fresh_seeds"`
	Observed   Setting   `json:"observed"`
	Settings   []Setting `json:"settings"`
	Neighbours []struct {
		RequestMillicores int64 `json:"request_millicores"`
		Threads           int   `json:"threads"`
	} `json:"neighbours"`
}

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: services CASE_DIR OUT_DIR PARENT_CGROUP WORK_DIR")
	}
	out, parent := Must(filepath.Abs(os.Args[2])), Cgroup(os.Args[3])
	var c Case
	caseText := Must(os.ReadFile(filepath.Join(os.Args[1], "case.json")))
	Check(json.Unmarshal(caseText, &c))
	prepare, known := programs[c.Program]
	if !known {
		log.Fatal("no such program: ", c.Program)
	}
	measured := struct {
		Name string            `json:"name"`
		Runs []json.RawMessage `json:"runs"`
	}{Name: c.Name}
	path := filepath.Join(out, "measured.json")
	if text, err := os.ReadFile(path); err == nil {
		Check(json.Unmarshal(text, &measured))
	}

	Check(os.Chdir(os.Args[4]))
	command, pool := prepare(rand.New(rand.NewPCG(1, 1)))
	write("requests.json", string(Must(json.Marshal(pool))))
	write("neighbours.json", string(Must(json.Marshal(map[string]any{"duration_s": c.DurationS, "neighbours": c.Neighbours}))))
	for index, setting := range append([]Setting{c.Observed}, c.Settings...) {
		if index < len(measured.Runs) {
			continue
		}
		run, trace := measure(&c, command, pool[0], setting, index, parent)
		run.Trace = fmt.Sprintf("run%d.csv.gz", index)
		WriteGzip(filepath.Join(out, run.Trace), trace)
		measured.Runs = append(measured.Runs, Must(json.Marshal(run)))
		write(path, string(Must(json.MarshalIndent(measured, "", " ")))+"\n")
	}
}

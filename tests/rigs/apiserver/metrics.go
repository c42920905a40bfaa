package main

import (
	"strconv"
	"strings"

	. "rigs/host"
)

// scrape holds the series of one /metrics response that the report uses.
type scrape []series

type series struct {
	name, labels string
	value        float64
}

func parseMetrics(text []byte) (out scrape) {
	for line := range strings.Lines(string(text)) {
		latency := strings.HasPrefix(line, "apiserver_request_") &&
			(strings.Contains(line, `,resource="pods"`) || strings.Contains(line, `,resource="configmaps"`))
		if !latency && !strings.HasPrefix(line, apf) && !strings.HasPrefix(line, "apiserver_resource_") && !strings.HasPrefix(line, "go_") &&
			!strings.HasPrefix(line, "etcd_") && !strings.HasPrefix(line, "grpc_server_handling") && !strings.HasPrefix(line, "watch_cache_capacity") {
			continue
		}
		cut := strings.LastIndexByte(line, ' ')
		name, labels, _ := strings.Cut(line[:cut], "{")
		if latency || !strings.HasSuffix(name, "_bucket") {
			out = append(out, series{strings.TrimPrefix(name, apf), "," + labels, Must(strconv.ParseFloat(strings.TrimSpace(line[cut:]), 64))})
		}
	}
	return out
}

// sum adds the series of a metric that carry all the given label, value pairs.
func (m scrape) sum(name string, pairs ...string) (total float64) {
	for _, s := range m {
		ok := s.name == name
		for i := 0; ok && i < len(pairs); i += 2 {
			ok = strings.Contains(s.labels, ","+pairs[i]+`="`+pairs[i+1]+`"`)
		}
		if ok {
			total += s.value
		}
	}
	return total
}

func (m scrape) levels() (names []string) {
	for _, s := range m {
		if s.name == "nominal_limit_seats" {
			names = append(names, strings.Split(s.labels, `"`)[1])
		}
	}
	return names
}

func (m scrape) nominalSeats() obj {
	seats := obj{}
	for _, name := range m.levels() {
		seats[name] = m.sum("nominal_limit_seats", "priority_level", name)
	}
	return seats
}

// span is the change between two scrapes.
type span struct{ from, to scrape }

func (s span) delta(name string, pairs ...string) float64 {
	return s.to.sum(name, pairs...) - s.from.sum(name, pairs...)
}

// mean is a histogram's mean over the span, or nil without observations.
func (s span) mean(name string, scale float64, pairs ...string) any {
	n := s.delta(name+"_count", pairs...)
	if n == 0 {
		return nil
	}
	return round(scale * s.delta(name+"_sum", pairs...) / n)
}

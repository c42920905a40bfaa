package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	. "rigs/host"
)

// Program is kube-controller-manager or kube-scheduler.
type Program struct {
	Name  string   `json:"name"`
	Flags []string `json:"flags"`
}

func (p Program) user() string { return "system:" + p.Name }

// running is a program that has started and settled.
type running struct {
	*child
	informers map[informer]bool
}

// sent says whether a request came from this program, under any of its users.
func (p *running) sent(a auditEvent) bool { return strings.HasPrefix(a.UserAgent, p.name+"/") }

// informer is what the lists and watches of one informer have in common.
type informer struct{ agent, path, fields, labels string }

func informerOf(a auditEvent) informer {
	uri := a.uri()
	return informer{a.UserAgent, uri.Path, uri.Query().Get("fieldSelector"), uri.Query().Get("labelSelector")}
}

// startPrograms starts the programs with their own ports closed, and describes their informers once they have settled.
func (e *experiment) startPrograms() {
	for _, p := range e.Clients.Programs {
		args := []string{"--kubeconfig=" + e.kubeconfig(p.user()), "--secure-port=0", "--vmodule=reflector=4"}
		if p.Name == "kube-controller-manager" { // it would make this folder under /usr
			args = append(args, "--flex-volume-plugin-dir="+e.work("plugins"))
		}
		cmd := exec.Command(program(p.Name, e.Server.Version), append(args, p.Flags...)...)
		e.programs = append(e.programs, &running{e.spawn(p.Name, cmd), map[informer]bool{}})
	}
	described := obj{}
	for _, p := range e.programs {
		var list []obj
		for _, a := range e.settle(p).where(auditEvent.open) {
			p.informers[informerOf(a)] = true
			list = append(list, e.describeInformer(a))
		}
		slices.SortFunc(list, func(a, b obj) int { return cmp.Compare(a["path"].(string), b["path"].(string)) })
		described[p.name] = list
	}
	e.setup["informers"] = described
}

// settle waits until a program watches, and has sent nothing but Lease calls for 3 s. It returns the program's requests.
func (e *experiment) settle(p *running) (sent audit) {
	await(func() error {
		time.Sleep(time.Second)
		if !p.running() {
			log.Fatalf("%s has ended", p.name)
		}
		sent = e.readAudit(0).where(p.sent)
		recent := func(a auditEvent) bool { return a.ObjectRef.Resource != "leases" && time.Since(a.At) < 3*time.Second }
		if !slices.ContainsFunc(sent, auditEvent.open) || slices.ContainsFunc(sent, recent) {
			return fmt.Errorf("%s does not settle", p.name)
		}
		return nil
	})
	return sent
}

// describeInformer counts and sizes the objects behind an open watch.
func (e *experiment) describeInformer(watch auditEvent) obj {
	i := informerOf(watch)
	path := i.path + "?" + url.Values{"fieldSelector": {i.fields}, "labelSelector": {i.labels}}.Encode()
	var list struct{ Items []struct{} }
	Check(json.Unmarshal(e.admin.call("GET", path, ""), &list))
	out := obj{"path": i.path, "objects": len(list.Items), "streams": watch.kind() == "streaming list"}
	if len(list.Items) > 0 {
		out["mean_stored_bytes"] = len(Must(e.admin.try("GET", path, "", protobuf+",application/json"))) / len(list.Items)
	}
	if selector := strings.Trim(i.fields+","+i.labels, ","); selector != "" {
		out["selector"] = selector
	}
	if strings.HasSuffix(i.agent, "/metadata-informers") {
		out["metadata_only"] = true
	}
	return out
}

// logTimes gives the times of the lines that match a pattern in NAME.log, which klog wrote.
func (r *rig) logTimes(name, pattern string) (times []time.Time) {
	line := regexp.MustCompile(`(?m)^[IWE](\d{4} [\d:.]+) .*` + pattern)
	for _, m := range line.FindAllSubmatch(Must(os.ReadFile(r.work(name+".log"))), -1) {
		times = append(times, Must(time.ParseInLocation("2006 0102 15:04:05.000000", fmt.Sprint(time.Now().Year(), " ", string(m[1])), time.Local)))
	}
	return times
}

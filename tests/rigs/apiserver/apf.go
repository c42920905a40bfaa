package main

import (
	"encoding/json"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	. "rigs/host"
)

var kindRE, nameRE = regexp.MustCompile(`(?m)^kind: (\w+)`), regexp.MustCompile(`(?m)^  name: (\S+)`)

// apply server-side-applies the APF objects of a block-style YAML file, in order.
func (r *rig) apply(file string) {
	for doc := range strings.SplitSeq(string(Must(os.ReadFile(filepath.Join(r.caseDir, file)))), "\n---\n") {
		path := strings.ToLower(kindRE.FindStringSubmatch(doc)[1]) + "s/" + nameRE.FindStringSubmatch(doc)[1]
		r.admin.call("PATCH", flowcontrol+path+"?fieldManager=apfrig&force=true", doc)
	}
}

// uidNames maps the UIDs in APF response headers to object names.
func (r *rig) uidNames() map[string]string {
	names := map[string]string{}
	for _, kind := range []string{"flowschemas", "prioritylevelconfigurations"} {
		var list struct {
			Items []struct{ Metadata struct{ UID, Name string } }
		}
		Check(json.Unmarshal(r.admin.call("GET", flowcontrol+kind, ""), &list))
		for _, it := range list.Items {
			names[it.Metadata.UID] = it.Metadata.Name
		}
	}
	return names
}

// apfObjects returns every APF object as one List, the shape that kubectl get -o json prints.
func (r *rig) apfObjects() []byte {
	var items []obj
	for _, kind := range []string{"PriorityLevelConfiguration", "FlowSchema"} {
		var list struct{ Items []obj }
		Check(json.Unmarshal(r.admin.call("GET", flowcontrol+strings.ToLower(kind)+"s", ""), &list))
		for _, it := range list.Items {
			it["apiVersion"], it["kind"] = "flowcontrol.apiserver.k8s.io/v1", kind
			delete(it["metadata"].(obj), "managedFields")
			items = append(items, it)
		}
	}
	return Must(json.MarshalIndent(obj{"apiVersion": "v1", "kind": "List", "items": items}, "", " "))
}

// firstAdjustment reads from the server's log when its 10 s borrowing cycle began.
func (r *rig) firstAdjustment() time.Time {
	times := r.logTimes("apiserver", "periodic rebalancing process")
	if times == nil {
		log.Fatal("the server's log does not show the start of the borrowing cycle")
	}
	return times[0]
}

package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"strings"
	"sync"
	"time"

	. "rigs/host"
)

// maxAnnotation leaves room within the 256 KiB that an object's annotations may hold.
const maxAnnotation = 250_000

func collection(resource, namespace string) string {
	prefix := cmp.Or(map[string]string{"widgets": "/apis/" + widgetGroup + "/v1/", "leases": "/apis/coordination.k8s.io/v1/"}[resource], "/api/v1/")
	if namespace == "" {
		return prefix + resource
	}
	return prefix + "namespaces/" + namespace + "/" + resource
}

func objectName(i int) string { return fmt.Sprint("obj-", i) }

// object builds a ConfigMap, a Lease, a Node or a Pod. A non-nil sleep routes it through the webhook.
func object(resource, name, pad string, sleep *time.Duration) string {
	notes, labels := obj{"pad": pad}, obj{"app": "load"}
	if sleep != nil {
		notes[sleepKey], labels[sleepKey] = sleep.String(), "yes"
	}
	o := obj{"apiVersion": "v1", "metadata": obj{"name": name, "annotations": notes, "labels": labels}}
	switch resource {
	case "configmaps":
		o["kind"], o["data"] = "ConfigMap", obj{"key": "value"}
		if len(pad) > maxAnnotation {
			notes["pad"], o["data"] = pad[:maxAnnotation], obj{"key": pad[maxAnnotation:]}
		}
	case "leases":
		o["apiVersion"], o["kind"], o["spec"] = "coordination.k8s.io/v1", "Lease", obj{"holderIdentity": name, "leaseDurationSeconds": 40}
	case "nodes":
		room := obj{"cpu": "64", "memory": "256Gi", "pods": "110"}
		o["kind"], o["status"] = "Node", obj{"capacity": room, "allocatable": room, "conditions": []obj{{"type": "Ready", "status": "True"}}}
	case "pods":
		var env []obj
		for i := range 10 {
			env = append(env, obj{"name": fmt.Sprint("VAR_", i), "value": "value"})
		}
		size := obj{"cpu": "100m", "memory": "128Mi"}
		o["kind"], o["spec"] = "Pod", obj{"containers": []obj{{"name": "app", "image": "app:1", "env": env,
			"resources": obj{"requests": size, "limits": size}}}}
	default:
		log.Fatalf("unsupported resource %q", resource)
	}
	return toJSON(o)
}

// populate creates namespaces, objects and idle watches. It returns each collection's padding.
func (r *rig) populate() map[string]string {
	namespaces, pads := map[string]bool{}, map[string]string{}
	for _, res := range r.Resources {
		namespaces[res.Namespace] = true
	}
	for _, s := range r.allStreams() {
		for i := range s.Replicas {
			namespaces[expand(s.Namespace, i)] = true
		}
	}
	delete(namespaces, "")
	for ns := range namespaces {
		r.admin.call("PATCH", "/api/v1/namespaces/"+ns+"?fieldManager=apfrig",
			toJSON(obj{"apiVersion": "v1", "kind": "Namespace", "metadata": obj{"name": ns}}))
	}
	for _, res := range r.Resources {
		path := collection(res.Resource, res.Namespace)
		pad := ""
		if res.Entries == 0 {
			bare := Must(r.admin.try("POST", path+"?dryRun=All", object(res.Resource, "dry-0", "", nil), protobuf))
			pad = strings.Repeat("x", max(0, res.Bytes-len(bare)))
		}
		pads[path] = pad
		if r.populated {
			res.Count = 0
			await(func() error {
				_, err := r.admin.try("GET", path+"?resourceVersion=0&labelSelector=none", "", "*/*")
				return err
			})
		} else if res.Resource == "widgets" {
			r.defineWidgets()
		}
		var wg sync.WaitGroup
		for w := range 4 {
			wg.Go(func() {
				for i := w; i < res.Count; i += 4 {
					if res.Entries > 0 {
						r.createReal(res, i)
					} else {
						Must(r.admin.try("POST", path, object(res.Resource, objectName(i), pad, nil), protobuf))
					}
				}
			})
		}
		wg.Wait()
		watcher := r.newClient(observer)
		for range res.Watchers {
			resp := Must(watcher.send(context.Background(), "GET", path+"?watch=true&resourceVersion=0", "", protobuf))
			go io.Copy(io.Discard, resp.Body)
		}
	}
	return pads
}

// sizes gives the size of each collection's last object, in both encodings. A custom resource is stored as JSON.
func (r *rig) sizes() obj {
	out := obj{}
	for _, res := range r.Resources {
		if res.Count > 0 {
			path := collection(res.Resource, res.Namespace) + "/" + objectName(res.Count-1)
			stored, errS := r.admin.try("GET", path, "", protobuf+",application/json")
			asJSON, errJ := r.admin.try("GET", path, "", "application/json")
			if errS == nil && errJ == nil {
				out[res.Resource+"/"+res.Namespace] = obj{"count": res.Count, "stored_bytes": len(stored), "json_bytes": len(asJSON)}
			}
		}
	}
	return out
}

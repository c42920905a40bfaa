package main

import (
	"log"
	"strings"
	"time"
)

// Scale takes a Deployment from no pods to Replicas, at time 0.
type Scale struct {
	Replicas int `json:"replicas"`
}

const deployments = "/apis/apps/v1/namespaces/default/deployments"

func (e *experiment) createDeployment() {
	labels := obj{"app": "web"}
	e.admin.call("POST", deployments, toJSON(obj{"metadata": obj{"name": "web"}, "spec": obj{
		"replicas": 0, "selector": obj{"matchLabels": labels},
		"template": obj{"metadata": obj{"labels": labels}, "spec": obj{"containers": []obj{{"name": "app", "image": "app:1"}}}}}}))
}

// scale times the pods' creation and binding, and counts the programs' requests until the case ends.
func (e *experiment) scale() {
	f, replicas := &e.figures, e.Clients.Scale.Replicas
	e.admin.call("MERGE", deployments+"/web/scale", toJSON(obj{"spec": obj{"replicas": replicas}}))
	time.Sleep(time.Until(e.at(e.DurationS)))
	events := e.readAudit(e.auditFrom)
	for name, subresource := range map[string]string{"created": "", "bound": "binding"} {
		var times []time.Duration
		for _, a := range events {
			if a.ok() && a.Verb == "create" && a.ObjectRef.Resource == "pods" && a.ObjectRef.Subresource == subresource {
				times = append(times, a.At.Sub(e.t0))
			}
		}
		if len(times) != replicas {
			log.Fatalf("%d of %d pods were %s", len(times), replicas, name)
		}
		f.time(quantile(times, .5), "half", name)
		f.time(quantile(times, 1), "last", name)
	}
	for _, p := range e.programs {
		for _, a := range events.where(p.sent) {
			if user, ref := a.User.Username, a.ObjectRef; ref.Resource != "" {
				f.count(1, user[strings.LastIndexByte(user, ':')+1:], a.kind(), ref.Resource, ref.Subresource)
			}
		}
	}
}

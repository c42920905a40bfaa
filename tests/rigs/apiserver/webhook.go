package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	. "rigs/host"
)

// startWebhook registers a validating webhook that sleeps as long as the object asks.
func (r *rig) startWebhook() {
	ln := Must(net.Listen("tcp", fmt.Sprint("127.0.0.1:", *port+7)))
	srv := &http.Server{HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 2000}}
	srv.Handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var in struct {
			Request struct {
				UID    string
				Object struct {
					Metadata struct{ Annotations map[string]string }
				}
			}
		}
		if json.NewDecoder(req.Body).Decode(&in) != nil {
			return
		}
		d, _ := time.ParseDuration(in.Request.Object.Metadata.Annotations[sleepKey])
		sleep(req.Context(), d)
		w.Header().Set("Content-Type", "application/json")
		io.WriteString(w, toJSON(obj{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
			"response": obj{"uid": in.Request.UID, "allowed": true}}))
	})
	go srv.ServeTLS(ln, r.work("cert.pem"), r.work("key.pem"))
	r.admin.call("POST", "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", toJSON(obj{
		"metadata": obj{"name": "sleep"},
		"webhooks": []obj{{
			"name": "sleep.example.com", "sideEffects": "None", "timeoutSeconds": 30, "admissionReviewVersions": []string{"v1"},
			"clientConfig":   obj{"url": "https://" + ln.Addr().String(), "caBundle": Must(os.ReadFile(r.work("cert.pem")))},
			"objectSelector": obj{"matchLabels": obj{sleepKey: "yes"}},
			"rules": []obj{{"operations": []string{"CREATE", "UPDATE"}, "apiGroups": []string{""},
				"apiVersions": []string{"v1"}, "resources": []string{"configmaps", "pods"}}},
		}},
	}))
}

package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "rigs/host"
)

type obj = map[string]any

const (
	observer    = "observer" // in system:masters, so exempt
	sleepKey    = "apfrig/sleep"
	protobuf    = "application/vnd.kubernetes.protobuf"
	flowcontrol = "/apis/flowcontrol.apiserver.k8s.io/v1/"
)

// rig is one run of one case against one server.
type rig struct {
	*Case
	caseDir, workDir, url string
	admin                 *client
	clientPID             int // 0 without a client process
}

func (r *rig) work(name string) string { return filepath.Join(r.workDir, name) }

func (r *rig) token(user string) string {
	return fmt.Sprintf("%x", sha256.Sum256(append(Must(os.ReadFile(r.work("key.pem"))), user...)))
}

// prepare writes throw-away credentials and prints the case's server flags, one a line.
func (r *rig) prepare() {
	write := func(name string, b []byte) { Check(os.WriteFile(r.work(name), b, 0o600)) }
	key := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	tpl := &x509.Certificate{
		SerialNumber: big.NewInt(1), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	write("key.pem", pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: Must(x509.MarshalECPrivateKey(key))}))
	write("cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: Must(x509.CreateCertificate(rand.Reader, tpl, tpl, &key.PublicKey, key))}))

	groups := map[string][]string{observer: {"system:masters"}}
	for _, s := range r.Streams {
		for i := range s.Replicas {
			groups[expand(s.User, i)] = s.Groups
		}
	}
	var csv []byte
	for user, g := range groups {
		csv = fmt.Appendf(csv, "%s,%s,%s", r.token(user), user, user)
		if len(g) > 0 {
			csv = fmt.Appendf(csv, ",%q", strings.Join(g, ","))
		}
		csv = append(csv, '\n')
	}
	write("tokens.csv", csv)

	s := r.Server
	fmt.Printf("--max-requests-inflight=%d\n--max-mutating-requests-inflight=%d\n--request-timeout=%gs\n",
		s.MaxInflight, s.MaxMutatingInflight, s.RequestTimeoutS)
	if s.Audit {
		write("audit.yaml", []byte("apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: [RequestReceived]\nrules: [{level: Metadata}]\n"))
		fmt.Printf("--audit-policy-file=%s\n--audit-log-path=%s\n", r.work("audit.yaml"), r.work("audit.log"))
	}
	for _, f := range s.ExtraFlags {
		fmt.Println(f)
	}
}

// client is one user with its own HTTP/2 connection.
type client struct {
	http.Client
	url, auth string
	dials     atomic.Int64
}

func (r *rig) newClient(user string) *client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(Must(os.ReadFile(r.work("cert.pem"))))
	c := &client{url: r.url, auth: "Bearer " + r.token(user)}
	c.Transport = &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true, DisableCompression: true,
		DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			c.dials.Add(1)
			return new(net.Dialer).DialContext(ctx, network, addr)
		},
	}
	return c
}

func (c *client) send(ctx context.Context, method, path, body, accept string) (*http.Response, error) {
	req := Must(http.NewRequestWithContext(ctx, method, c.url+path, strings.NewReader(body)))
	req.Header = http.Header{"Authorization": {c.auth}, "Accept": {accept}, "User-Agent": {"apfrig"}}
	if method == "PATCH" {
		req.Header.Set("Content-Type", "application/apply-patch+yaml")
	} else if body != "" {
		req.Header.Set("Content-Type", "application/json")
	}
	return c.Do(req)
}

func (c *client) try(method, path, body, accept string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	resp, err := c.send(ctx, method, path, body, accept)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	b, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode >= 300 {
		err = fmt.Errorf("%s %s: %s: %.300s", method, path, resp.Status, b)
	}
	return b, err
}

func (c *client) call(method, path, body string) []byte {
	return Must(c.try(method, path, body, "*/*"))
}

// await polls until f succeeds, for at most a minute.
func await(f func() error) {
	for end := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		err := f()
		if err == nil {
			return
		}
		if time.Now().After(end) {
			log.Fatal(err)
		}
	}
}

func toJSON(v any) string { return string(Must(json.Marshal(v))) }

func collection(resource, namespace string) string {
	if namespace == "" {
		return "/api/v1/" + resource
	}
	return "/api/v1/namespaces/" + namespace + "/" + resource
}

// object builds a ConfigMap or a Pod. A non-nil sleep routes it through the webhook.
func object(resource, name, pad string, sleep *time.Duration) string {
	notes, labels := obj{"pad": pad}, obj{"app": "load"}
	if sleep != nil {
		notes[sleepKey], labels[sleepKey] = sleep.String(), "yes"
	}
	o := obj{"apiVersion": "v1", "metadata": obj{"name": name, "annotations": notes, "labels": labels}}
	switch resource {
	case "configmaps":
		o["kind"], o["data"] = "ConfigMap", obj{"key": "value"}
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

// startWebhook registers a validating webhook that sleeps as long as the object asks.
func (r *rig) startWebhook() {
	ln := Must(net.Listen("tcp", "127.0.0.1:0"))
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

var kindRE, nameRE = regexp.MustCompile(`(?m)^kind: (\w+)`), regexp.MustCompile(`(?m)^  name: (\S+)`)

// apply server-side-applies the APF objects of a block-style YAML file, in order.
func (r *rig) apply(file string) {
	for doc := range strings.SplitSeq(string(Must(os.ReadFile(filepath.Join(r.caseDir, file)))), "\n---\n") {
		path := strings.ToLower(kindRE.FindStringSubmatch(doc)[1]) + "s/" + nameRE.FindStringSubmatch(doc)[1]
		r.admin.call("PATCH", flowcontrol+path+"?fieldManager=apfrig&force=true", doc)
	}
}

// populate creates namespaces, objects and idle watches. It returns each collection's padding.
func (r *rig) populate() map[string]string {
	namespaces, pads := map[string]bool{}, map[string]string{}
	for _, res := range r.Resources {
		namespaces[res.Namespace] = true
	}
	for _, s := range r.Streams {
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
		bare := Must(r.admin.try("POST", path+"?dryRun=All", object(res.Resource, "obj-0", "", nil), protobuf))
		pad := strings.Repeat("x", max(0, res.Bytes-len(bare)))
		pads[path] = pad
		var wg sync.WaitGroup
		for w := range 4 {
			wg.Go(func() {
				for i := w; i < res.Count; i += 4 {
					Must(r.admin.try("POST", path, object(res.Resource, fmt.Sprint("obj-", i), pad, nil), protobuf))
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
	m := regexp.MustCompile(`I(\d{4} [\d:.]+) .*periodic rebalancing process`).FindSubmatch(Must(os.ReadFile(r.work("apiserver.log"))))
	if m == nil {
		log.Fatal("the server's log does not show the start of the borrowing cycle")
	}
	return Must(time.ParseInLocation("2006 0102 15:04:05.000000", fmt.Sprint(time.Now().Year(), " ", string(m[1])), time.Local))
}

package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"

	. "rigs/host"
)

// startServers starts etcd and kube-apiserver, and waits until they are ready.
func (r *rig) startServers() {
	r.writeCredentials()
	r.admin = r.newClient(observer)
	r.startEtcd()
	r.startAPIServer()
	r.firstStart = r.awaitReady()
}

// startTimes are the seconds from a server's start until it first answered /readyz, and until it said yes.
type startTimes struct{ answer, ready float64 }

func (r *rig) awaitReady() (t startTimes) {
	server, probe := r.server(), r.newClient(observer)
	defer probe.CloseIdleConnections()
	await(func() error {
		if !server.running() {
			log.Fatal("kube-apiserver has ended")
		}
		body, err := probe.try("GET", "/readyz", "", "*/*")
		t.ready = time.Since(server.started).Seconds()
		if body != nil && t.answer == 0 {
			t.answer = t.ready
		}
		return err
	})
	return t
}

// etcdURL and peerURL are the addresses of member 1, 2 or 3.
func etcdURL(member int) string { return fmt.Sprint("http://127.0.0.1:", *port+member) }
func peerURL(member int) string { return etcdURL(3 + member) }

func (r *rig) startEtcd() {
	if _, err := os.Stat(*dataDir); err == nil {
		Check(os.CopyFS(r.work("etcd-1"), os.DirFS(*dataDir)))
		r.populated = true
	}
	r.setDisk(Disk{})
	var cluster []string
	for i := 1; i <= r.Etcd.Members; i++ {
		cluster = append(cluster, fmt.Sprint("m", i, "=", peerURL(i)))
	}
	for i := 1; i <= r.Etcd.Members; i++ {
		name := fmt.Sprint("etcd-", i)
		args := append([]string{program("etcd", r.Etcd.Version), fmt.Sprint("--name=m", i), "--data-dir=" + r.work(name),
			"--initial-cluster=" + strings.Join(cluster, ","),
			"--listen-client-urls=" + etcdURL(i), "--advertise-client-urls=" + etcdURL(i),
			"--listen-peer-urls=" + peerURL(i), "--initial-advertise-peer-urls=" + peerURL(i),
			// Without frequent notices, etcd 3.4 makes the server's object counts time out, and a LIST is charged one seat.
			"--experimental-watch-progress-notify-interval=1s"}, r.Etcd.ExtraFlags...)
		if r.hasDisk() {
			r.etcdPIDs = append(r.etcdPIDs, r.startOnSlowDisk(i, args))
		} else {
			r.etcdPIDs = append(r.etcdPIDs, r.spawn(name, exec.Command(args[0], args[1:]...)).Pid)
		}
	}
	await(func() error { // or else the server's start would include its back-off
		resp, err := http.Get(etcdURL(1) + "/health")
		if err == nil {
			resp.Body.Close()
		}
		return err
	})
}

// saveData stops the servers and keeps etcd's data for later runs.
func (r *rig) saveData() {
	time.Sleep(time.Second) // for etcd's next commit
	stopChildren()
	Check(os.CopyFS(*dataDir, os.DirFS(r.work("etcd-1"))))
}

// startAPIServer starts kube-apiserver, for the first time or again.
func (r *rig) startAPIServer() {
	s, key := r.Server, r.work("key.pem")
	var etcd []string
	for i := 1; i <= r.Etcd.Members; i++ {
		etcd = append(etcd, etcdURL(i))
	}
	args := []string{program("kube-apiserver", s.Version), "--etcd-servers=" + strings.Join(etcd, ","),
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", fmt.Sprint("--secure-port=", *port),
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--tls-cert-file=" + r.work("cert.pem"), "--tls-private-key-file=" + key, "--cert-dir=" + r.workDir,
		"--service-account-key-file=" + key, "--service-account-signing-key-file=" + key,
		"--service-account-issuer=https://issuer.invalid", "--disable-admission-plugins=ServiceAccount",
		"--token-auth-file=" + r.work("tokens.csv"), "--authorization-mode=AlwaysAllow", "--anonymous-auth=false",
		"--http2-max-streams-per-connection=2000", fmt.Sprintf("--request-timeout=%gs", s.RequestTimeoutS),
		fmt.Sprint("--max-requests-inflight=", s.MaxInflight), fmt.Sprint("--max-mutating-requests-inflight=", s.MaxMutatingInflight)}
	if s.Audit {
		args = append(args, "--audit-policy-file="+r.write("audit.yaml", []byte(auditPolicy)), "--audit-log-path="+r.work("audit.log"))
	}
	if s.OwnCore {
		args = append([]string{"taskset", "-c", "0"}, args...)
	}
	cmd := exec.Command(args[0], append(args[1:], s.ExtraFlags...)...)
	cmd.Env = append(append(os.Environ(), "GODEBUG=gctrace=1"), s.Env...)
	server := r.spawn("apiserver", cmd)
	if *serverCgroup != "" {
		Cgroup(*serverCgroup).Add(server.Pid)
	}
	r.apiserver.Store(server)
}

// server is the kube-apiserver that was started last.
func (r *rig) server() *child { return r.apiserver.Load() }

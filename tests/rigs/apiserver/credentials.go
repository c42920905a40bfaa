package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"strings"
	"time"

	. "rigs/host"
)

func (r *rig) token(user string) string {
	return fmt.Sprintf("%x", sha256.Sum256(append(Must(os.ReadFile(r.work("key.pem"))), user...)))
}

// writeCredentials makes a key, a certificate and a token for each user, all for this one run.
func (r *rig) writeCredentials() {
	key := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	tpl := &x509.Certificate{
		SerialNumber: big.NewInt(1), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	r.write("key.pem", pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: Must(x509.MarshalECPrivateKey(key))}))
	r.write("cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: Must(x509.CreateCertificate(rand.Reader, tpl, tpl, &key.PublicKey, key))}))

	groups := map[string][]string{observer: {"system:masters"}}
	for _, s := range r.allStreams() {
		for i := range s.Replicas {
			groups[expand(s.User, i)] = s.Groups
		}
	}
	if c := r.Clients; c != nil {
		for _, p := range c.Programs {
			groups[p.user()] = nil
		}
		for _, k := range c.Kubectl {
			groups[k.Name] = k.Groups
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
	r.write("tokens.csv", csv)
}

// kubeconfig writes a file that knows only the private server and this user, and returns its path.
func (r *rig) kubeconfig(user string) string {
	return r.write(user+".kubeconfig", []byte(toJSON(obj{
		"apiVersion": "v1", "kind": "Config", "current-context": "rig",
		"contexts": []obj{{"name": "rig", "context": obj{"cluster": "rig", "user": "rig"}}},
		"clusters": []obj{{"name": "rig", "cluster": obj{"server": r.url, "certificate-authority": r.work("cert.pem")}}},
		"users":    []obj{{"name": "rig", "user": obj{"token": r.token(user)}}},
	})))
}

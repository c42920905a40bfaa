package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	. "rigs/host"
)

// client is one user with its own HTTP/2 connection.
type client struct {
	http.Client
	url, auth string
	dials     atomic.Int64
	gzip      bool
	limiter   *limiter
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
	if err := c.limiter.wait(ctx); err != nil {
		return nil, err
	}
	req := Must(http.NewRequestWithContext(ctx, method, c.url+path, strings.NewReader(body)))
	req.Header = http.Header{"Authorization": {c.auth}, "Accept": {accept}, "User-Agent": {"apfrig"}}
	if c.gzip {
		req.Header.Set("Accept-Encoding", "gzip") // set by hand, so the rig does not unpack the answer
	}
	if method == "MERGE" {
		req.Method = "PATCH"
		req.Header.Set("Content-Type", "application/merge-patch+json")
	} else if method == "PATCH" {
		req.Header.Set("Content-Type", "application/apply-patch+yaml")
	} else if body != "" {
		req.Header.Set("Content-Type", "application/json")
	}
	return c.Do(req)
}

func (c *client) try(method, path, body, accept string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 90*time.Second)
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

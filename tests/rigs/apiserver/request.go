package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"sync"
	"time"
)

// compose builds the stream's HTTP request.
func (s *runner) compose(replica int, imposed time.Duration) (method, path, body string) {
	path, method = collection(s.Resource, expand(s.Namespace, replica)), "GET"
	name, stamp := fmt.Sprint("obj-", rand.IntN(s.objects)), fmt.Sprintf("%016x", rand.Uint64())
	var ask *time.Duration
	if s.Service != nil {
		ask = &imposed
	}
	if s.Verb == "update" || s.Verb == "patch" || s.Verb == "delete" {
		name = objectName(int(s.next.Add(1)-1) % s.objects)
	}
	switch s.Verb {
	case "list", "watch":
	case "patch":
		method, body = "MERGE", toJSON(obj{"metadata": obj{"annotations": obj{"stamp": stamp}}})
		path += "/" + name
	case "delete":
		method = "DELETE"
		path += "/" + name
	case "get":
		path += "/" + name
	case "create":
		method, body = "POST", object(s.Resource, "new-"+stamp, s.pad, ask)
	case "update":
		method, body = "PUT", object(s.Resource, name, stamp+s.pad[min(len(stamp), len(s.pad)):], ask)
		path += "/" + name
	default:
		log.Fatalf("unsupported verb %q", s.Verb)
	}
	path = cmp.Or(s.Path, path)
	if s.Query != "" {
		path += "?" + s.Query
	}
	return method, path, body
}

// request sends one logical request.
func (s *runner) request(ctx context.Context, c *client, replica int, w work) record {
	method, path, body := s.compose(replica, w.Imposed)
	accept := "application/json"
	if s.Protobuf {
		accept = protobuf
	}
	reqCtx := ctx
	if s.TimeoutS > 0 {
		var cancel func()
		reqCtx, cancel = context.WithTimeout(ctx, seconds(s.TimeoutS))
		defer cancel()
	}

	rec := record{replica: replica, work: w, start: time.Now()}
	inFlight.Add(1)
	defer inFlight.Add(-1)
	for next := ""; rec.Outcome == ""; {
		rec.Attempts++
		resp, err := c.send(reqCtx, method, path+next, body, accept)
		if s.Hold {
			hold.waiting.Done()
			<-hold.release
		}
		if err == nil {
			rec.SchemaID, rec.LevelID = resp.Header.Get("X-Kubernetes-Pf-Flowschema-Uid"), resp.Header.Get("X-Kubernetes-Pf-Prioritylevel-Uid")
			var n int64
			var token string
			n, token, err = s.read(resp.Body)
			rec.Bytes += n
			resp.Body.Close()
			if err == nil && token != "" {
				next = "&continue=" + token
				continue
			}
		}
		if err == nil && resp.StatusCode == http.StatusTooManyRequests {
			after, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
			rec.RetryAfter = append(rec.RetryAfter, after)
			if s.Retry == "retry-after" && rec.Attempts <= maxRetries {
				if err = sleep(reqCtx, seconds(float64(after))); err == nil {
					continue
				}
			}
		}
		switch {
		case err == nil && resp.StatusCode < 300:
			rec.Outcome = "ok"
		case err == nil:
			rec.Outcome = strconv.Itoa(resp.StatusCode)
		case ctx.Err() != nil:
			rec.Outcome = "unfinished"
		case reqCtx.Err() != nil:
			rec.Outcome = "timeout"
		default:
			rec.Outcome = "error"
		}
	}
	rec.end = time.Now()
	return rec
}

var (
	listVersion   = regexp.MustCompile(`"metadata":\{(?:"continue":"[^"]*",)?(?:"remainingItemCount":\d+,)?"resourceVersion":"(\d+)"`)
	continueToken = regexp.MustCompile(`eyJ2IjoibWV0YS5rOHMuaW8vdjEi[\w-]+`) // base64 of the token's constant start
	endOfList     = []byte("k8s.io/initial-events-end")
	buffers       = sync.Pool{New: func() any { return new([64 << 10]byte) }}
)

// read takes in an answer at the stream's pace. It stops at the end of a watch's initial events,
// and finds the token for the next page, which is in a list's first bytes or its last.
func (s *runner) read(body io.Reader) (total int64, token string, err error) {
	if s.Hold {
		return 0, "", nil
	}
	buf, began := buffers.Get().(*[64 << 10]byte), time.Now()
	defer buffers.Put(buf)
	var head, tail []byte
	for err == nil {
		var n int
		n, err = body.Read(buf[:])
		total += int64(n)
		if s.Paged || s.Verb == "watch" {
			head = append(head, buf[:min(n, 1024-len(head))]...)
			tail = append(tail, buf[max(0, n-4096):n]...)
			tail = tail[max(0, len(tail)-4096):]
			if s.Verb == "watch" && bytes.Contains(tail, endOfList) {
				return total, "", nil
			}
		}
		if s.ReadMBPerS > 0 {
			time.Sleep(time.Until(began.Add(seconds(float64(total) / 1e6 / s.ReadMBPerS))))
		}
	}
	if err != io.EOF {
		return total, "", err
	}
	return total, string(continueToken.Find(append(append(head, ' '), tail...))), nil
}

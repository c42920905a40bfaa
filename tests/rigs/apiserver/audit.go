package main

import (
	"bytes"
	"encoding/json"
	"net/url"
	"os"
	"time"

	. "rigs/host"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata}]
`

// auditEvent is the latest that the audit log says of one request.
type auditEvent struct {
	AuditID, Stage, RequestURI, Verb, UserAgent string
	User                                        struct{ Username string }
	ObjectRef                                   struct{ Resource, Subresource, Name string }
	ResponseStatus                              struct{ Code int }
	Received                                    time.Time `json:"requestReceivedTimestamp"`
	At                                          time.Time `json:"stageTimestamp"`
}

type audit []auditEvent

func (r *rig) auditSize() int64 {
	if !r.Server.Audit {
		return 0
	}
	return Must(os.Stat(r.work("audit.log"))).Size()
}

// readAudit returns the requests logged from an offset on, in the order of their first lines.
func (r *rig) readAudit(from int64) (events audit) {
	if !r.Server.Audit {
		return nil
	}
	index := map[string]int{}
	for line := range bytes.Lines(Must(os.ReadFile(r.work("audit.log")))[from:]) {
		var a auditEvent
		if json.Unmarshal(line, &a) != nil { // a line that is still being written
			continue
		}
		if i, seen := index[a.AuditID]; seen {
			events[i] = a
		} else {
			index[a.AuditID] = len(events)
			events = append(events, a)
		}
	}
	return events
}

func (events audit) where(keep func(auditEvent) bool) (kept audit) {
	for _, a := range events {
		if keep(a) {
			kept = append(kept, a)
		}
	}
	return kept
}

func (a auditEvent) ok() bool                { return a.ResponseStatus.Code/100 == 2 }
func (a auditEvent) open() bool              { return a.Stage == "ResponseStarted" && a.ok() }
func (a auditEvent) duration() time.Duration { return a.At.Sub(a.Received) }
func (a auditEvent) uri() *url.URL           { return Must(url.ParseRequestURI(a.RequestURI)) }

// kind is the verb, except that a watch with initial events is a "streaming list".
func (a auditEvent) kind() string {
	if a.Verb == "watch" && a.uri().Query().Get("sendInitialEvents") == "true" {
		return "streaming list"
	}
	return a.Verb
}

# With mistakes.toml, this breaks every lint rule.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: old}
spec:
  type: Limited
  limited:
    assuredConcurrencyShares: 5
    limitResponse: {type: Reject}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: workload-low}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 100
    lendablePercent: 50
    limitResponse: {type: Queue, queuing: {queues: 128, handSize: 6}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: confined}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 5
    lendablePercent: 0
    limitResponse: {type: Queue, queuing: {queues: 8, handSize: 3}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: blocked}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 0
    borrowingLimitPercent: 0
    limitResponse: {type: Reject}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: lender}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 20
    lendablePercent: 100
    borrowingLimitPercent: 0
    limitResponse: {type: Queue, queuing: {queues: 4, handSize: 4}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: tiny}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 2
    borrowingLimitPercent: 0
    limitResponse: {type: Queue, queuing: {queues: 64, handSize: 8}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: dangling}
spec:
  priorityLevelConfiguration: {name: confnied}
  matchingPrecedence: 500
  rules:
    - subjects: [{kind: User, user: {name: "a"}}]
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: empty}
spec:
  priorityLevelConfiguration: {name: confined}
  matchingPrecedence: 500
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: typos}
spec:
  priorityLevelConfiguration: {name: confined}
  matchingPrecedence: 500
  rules:
    - subjects: [{kind: Group, group: {name: "system:serviceaccount:ci"}}, {kind: User, user: {name: "dev-*"}}]
      resourceRules:
        - {verbs: [get], apiGroups: ["", apps/v1], resources: [pod, "pods/*", leases, nodes], namespaces: ["*"]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: late}
spec:
  priorityLevelConfiguration: {name: confined}
  matchingPrecedence: 1000
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: kube-system, name: agent}}]
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: tie-9}
spec:
  priorityLevelConfiguration: {name: confined}
  matchingPrecedence: 600
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: ci, name: runner}}]
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: tie-10}
spec:
  priorityLevelConfiguration: {name: tiny}
  matchingPrecedence: 600
  rules:
    - subjects: [{kind: Group, group: {name: "system:serviceaccounts:ci"}}]
      resourceRules:
        - {verbs: [list, watch], apiGroups: [""], resources: [secrets], namespaces: ["*"], clusterScope: true}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: lists}
spec:
  priorityLevelConfiguration: {name: confined}
  matchingPrecedence: 700
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: apps, name: crawler}}]
      resourceRules:
        - {verbs: [list, patch], apiGroups: [""], resources: [pods], namespaces: ["*"]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: vip}
spec:
  priorityLevelConfiguration: {name: exempt}
  matchingPrecedence: 700
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: apps, name: vip}}]
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: probes}
spec:
  priorityLevelConfiguration: {name: global-default}
  matchingPrecedence: 2
  rules:
    - subjects: [{kind: Group, group: {name: "*"}}]
      nonResourceRules:
        - {verbs: [get], nonResourceURLs: [/livez, /api/v1/nodes/*]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: operator}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 700
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: apps, name: operator}}]
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: agent}
spec:
  replicas: 500
  template:
    spec:
      serviceAccountName: agent
      containers:
        - name: app
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: millicores}
spec:
  replicas: 1
  template:
    spec:
      containers:
        - name: app
          resources: {limits: {cpu: 2}}
          env: [{name: GOMAXPROCS, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: unlimited}
spec:
  replicas: 1
  template:
    spec:
      containers:
        - name: app
          env: [{name: GOMAXPROCS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: literal}
spec:
  replicas: 1
  template:
    spec:
      containers:
        - name: app
          resources: {limits: {cpu: 16}}
          env: [{name: GOMAXPROCS, value: 500m}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: wide}
spec:
  replicas: 1
  template:
    spec:
      containers:
        - name: app
          resources: {limits: {cpu: 2}}
          env: [{name: GOMAXPROCS, value: "8"}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: small}
spec:
  replicas: 1
  template:
    spec:
      containers:
        - name: app
          resources: {limits: {cpu: 200m}}
          env: [{name: GOMAXPROCS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]
          livenessProbe: {httpGet: {port: 80}}
---
apiVersion: v1
kind: Pod
metadata: {name: kube-apiserver}
spec:
  containers:
    - name: kube-apiserver
      command: [kube-apiserver, --enable-priority-and-fairness=false]
---
apiVersion: v1
kind: Pod
metadata: {name: memory}
spec:
  containers:
    - {name: malformed, resources: {limits: {memory: 1Gi}}, env: [{name: GOMEMLIMIT, value: 900Mi}]}
    - {name: low, env: [{name: GOMEMLIMIT, value: "900"}]}
    - {name: high, resources: {limits: {memory: 1Gi}}, env: [{name: GOMEMLIMIT, value: 2GiB}]}
    - {name: fractional, resources: {limits: {cpu: 1999m}}}
    - {name: unset, resources: {limits: {cpu: 1, memory: 1Gi}}, env: [{name: GOMAXPROCS, value: "1"}]}
    - {name: uncollected, resources: {requests: {cpu: 1}}, env: [{name: GOGC, value: "off"}]}
    - {name: greedy, resources: {requests: {cpu: 500}, limits: {cpu: 1}}}

# Near each mistake, but right.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: workload-low, annotations: {apf.kubernetes.io/autoupdate-spec: "false"}}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 75
    lendablePercent: 90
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
    borrowingLimitPercent: 0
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
    limitResponse: {type: Queue, queuing: {queues: 1, handSize: 1}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: lender}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 20
    lendablePercent: 97
    limitResponse: {type: Queue, queuing: {queues: 64, handSize: 6}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: early}
spec:
  priorityLevelConfiguration: {name: confined}
  matchingPrecedence: 800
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
        - {verbs: [list, watch], apiGroups: [""], resources: [secrets], namespaces: ["*"], clusterScope: true}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: tie-10}
spec:
  priorityLevelConfiguration: {name: lender}
  matchingPrecedence: 600
  rules:
    - subjects: [{kind: Group, group: {name: "system:serviceaccounts:ci"}}]
      resourceRules:
        - {verbs: [get], apiGroups: [""], resources: [secrets], namespaces: ["*"], clusterScope: true}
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
        - {verbs: [list, watch, patch], apiGroups: ["", apps], resources: [pods, pods/status, nodes, nodes/status], namespaces: ["*"], clusterScope: true}
        - {verbs: [get], apiGroups: [metrics.k8s.io, example.com], resources: [pods, node], namespaces: ["*"]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: split}
spec:
  priorityLevelConfiguration: {name: confined}
  matchingPrecedence: 700
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: apps, name: split}}]
      resourceRules:
        - {verbs: [list, watch], apiGroups: [""], resources: [pods], namespaces: ["*"]}
        - {verbs: [list, watch], apiGroups: [""], resources: [pods], clusterScope: true}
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
        - {verbs: [get, create, update], apiGroups: [coordination.k8s.io], resources: [leases], namespaces: ["*"]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: agent}
spec:
  replicas: 300
  template:
    spec:
      serviceAccountName: agent
      containers:
        - name: app
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: downward}
spec:
  replicas: 1
  template:
    spec:
      containers:
        - name: app
          resources: {limits: {cpu: 2}}
          env: [{name: GOMAXPROCS, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: "0"}}}]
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
          env: [{name: GOMAXPROCS, value: "1"}]
          livenessProbe: {httpGet: {port: 80}, timeoutSeconds: 5}

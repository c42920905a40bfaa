apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: flood
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 15
    lendablePercent: 0
    borrowingLimitPercent: 200
    limitResponse:
      type: Queue
      queuing:
        queues: 16
        handSize: 2
        queueLengthLimit: 5
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: flood
spec:
  matchingPrecedence: 1000
  priorityLevelConfiguration:
    name: flood
  distinguisherMethod:
    type: ByUser
  rules:
  - subjects:
    - kind: Group
      group:
        name: flood
    resourceRules:
    - verbs: ["*"]
      apiGroups: ["*"]
      resources: ["*"]
      namespaces: ["*"]
      clusterScope: true
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: lender
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 35
    lendablePercent: 80
    borrowingLimitPercent: 0
    limitResponse:
      type: Queue
      queuing:
        queues: 16
        handSize: 4
        queueLengthLimit: 10
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: lender
spec:
  matchingPrecedence: 1000
  priorityLevelConfiguration:
    name: lender
  distinguisherMethod:
    type: ByUser
  rules:
  - subjects:
    - kind: Group
      group:
        name: lender
    resourceRules:
    - verbs: ["*"]
      apiGroups: ["*"]
      resources: ["*"]
      namespaces: ["*"]
      clusterScope: true

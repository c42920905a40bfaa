apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: batch
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 5
    lendablePercent: 0
    borrowingLimitPercent: 0
    limitResponse:
      type: Queue
      queuing:
        queues: 16
        handSize: 2
        queueLengthLimit: 10
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: batch
spec:
  priorityLevelConfiguration:
    name: batch
  matchingPrecedence: 2000
  distinguisherMethod:
    type: ByUser
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount:
        namespace: batch
        name: "*"
    resourceRules:
    - verbs:
      - "*"
      apiGroups:
      - "*"
      resources:
      - "*"
      namespaces:
      - "*"
      clusterScope: true
    nonResourceRules:
    - verbs:
      - "*"
      nonResourceURLs:
      - "*"

apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: operators
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 50
    lendablePercent: 0
    borrowingLimitPercent: 50
    limitResponse:
      type: Queue
      queuing:
        queues: 32
        handSize: 4
        queueLengthLimit: 20
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: operators
spec:
  matchingPrecedence: 2000
  priorityLevelConfiguration:
    name: operators
  distinguisherMethod:
    type: ByUser
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount:
        namespace: ops
        name: operator
    - kind: ServiceAccount
      serviceAccount:
        namespace: ops
        name: backup
    - kind: ServiceAccount
      serviceAccount:
        namespace: ops
        name: dashboard
    resourceRules:
    - verbs: ["*"]
      apiGroups: ["*"]
      resources: ["*"]
      namespaces: ["*"]
      clusterScope: true

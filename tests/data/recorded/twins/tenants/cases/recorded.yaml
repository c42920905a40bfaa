apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: tenants
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 60
    lendablePercent: 0
    borrowingLimitPercent: 0
    limitResponse:
      type: Queue
      queuing:
        queues: 64
        handSize: 6
        queueLengthLimit: 10
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: tenants
spec:
  matchingPrecedence: 2000
  priorityLevelConfiguration:
    name: tenants
  distinguisherMethod:
    type: ByUser
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount:
        namespace: deploy
        name: rollout
    - kind: ServiceAccount
      serviceAccount:
        namespace: build
        name: ci
    - kind: ServiceAccount
      serviceAccount:
        namespace: retail
        name: shop
    - kind: ServiceAccount
      serviceAccount:
        namespace: find
        name: search
    resourceRules:
    - verbs: ["*"]
      apiGroups: ["*"]
      resources: ["*"]
      namespaces: ["*"]
      clusterScope: true

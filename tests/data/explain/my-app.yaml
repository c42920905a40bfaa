apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: my-app
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 5
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 8, handSize: 3, queueLengthLimit: 20}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: my-app
spec:
  priorityLevelConfiguration: {name: my-app}
  matchingPrecedence: 8000
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {namespace: default, name: my-app}
      resourceRules:
        - verbs: [get, list, watch]
          apiGroups: [""]
          resources: [pods]
          namespaces: ["*"]

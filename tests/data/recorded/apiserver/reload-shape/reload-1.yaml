apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: shared
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 4
    lendablePercent: 0
    borrowingLimitPercent: 0
    limitResponse:
      type: Queue
      queuing:
        queues: 32
        handSize: 2
        queueLengthLimit: 15

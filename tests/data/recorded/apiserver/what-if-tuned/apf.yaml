# throttlesim tune: REPAIRED: this meets every objective on 16 seeds that the search never used (the smallest of 33 changes tried)
# - Level `workload-low` (53 nominal seats): `nominalConcurrencyShares` from 100 to 1000
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: workload-low
  annotations:
    apf.kubernetes.io/autoupdate-spec: "false"
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 1000
    lendablePercent: 90
    limitResponse:
      type: Queue
      queuing:
        queues: 128
        handSize: 6
        queueLengthLimit: 50

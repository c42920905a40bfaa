# One sweep in 8 shards. Each pod writes its points to its log. See docs/what-if.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: throttlesim-sweep
spec:
  completionMode: Indexed  # gives each pod JOB_COMPLETION_INDEX
  completions: 8           # the same number as --shard
  parallelism: 8
  backoffLimitPerIndex: 2
  podFailurePolicy:
    rules:
      - action: FailJob    # bad input fails in every shard, and on every try
        onExitCodes: {containerName: sweep, operator: In, values: [2]}
      - action: Ignore     # an evicted shard starts again
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sweep
          image: registry.example/throttlesim:0.2.0  # your build of deploy/Containerfile
          args:
            - sweep
            - /scenario/scenario.toml
            - --vary=workload.flood.replicas=5..40:5
            - --vary=apiserver.max_requests_inflight=100..1600:x2
            - --shard=8
          resources:
            # It starts as many threads as the CPU limit has cores.
            requests: {cpu: "2", memory: 1Gi}
            limits: {cpu: "2", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scenario, mountPath: /scenario, readOnly: true}
      volumes:
        - name: scenario
          configMap: {name: throttlesim-scenario}

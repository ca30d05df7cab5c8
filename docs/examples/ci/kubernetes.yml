# The image holds trainspec, and the specs in its working directory.
# When the Job has ended: trainspec merge /reports/shard-*.json --html /reports/report.html
apiVersion: batch/v1
kind: Job
metadata:
  name: trainspec
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimitPerIndex: 0 # a failed shard is not retried, and stops no other
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: trainspec
          image: your-image
          command:
            - sh
            - -c
            - |
              shard=$((JOB_COMPLETION_INDEX + 1))
              exec trainspec run specs/ --shard "$shard/4" --json "/reports/shard-$shard.json"
          resources:
            limits:
              nvidia.com/gpu: 1
          volumeMounts:
            - name: reports
              mountPath: /reports
      volumes:
        - name: reports
          persistentVolumeClaim:
            claimName: trainspec-reports

# Workers that KEDA scales on the queue's depth. Replace the image, the account number, the region and the bucket.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: simapp
  annotations:
    # A role with config/iam-policy.json.
    eks.amazonaws.com/role-arn: arn:aws:iam::123456789012:role/simapp
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: simapp
data:
  AWS_REGION: us-east-1
  SIMAPP_SQS_QUEUE_URL: https://sqs.us-east-1.amazonaws.com/123456789012/racers
  SIMAPP_WORLD_NAME: meadow
  SIMAPP_ALLOWED_LOCATIONS: s3://my-league/models s3://my-league/results
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: simapp
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: simapp}
  template:
    metadata:
      labels: {app.kubernetes.io/name: simapp}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      serviceAccountName: simapp
      automountServiceAccountToken: false
      enableServiceLinks: false
      # On SIGTERM a worker finishes or hands back what it holds, and exits within 10 s.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: 123456789012.dkr.ecr.us-east-1.amazonaws.com/simapp:0.2.0
          args: [worker, --processes, "1", --host, 0.0.0.0, --port, "8080"]
          envFrom:
            - configMapRef: {name: simapp}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # Room for CACHE_SIZE_MB of weights, and for an archive while it is unpacked.
        - name: tmp
          emptyDir: {sizeLimit: 8Gi}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: simapp
spec:
  podIdentity: {provider: aws, identityOwner: workload}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: simapp
spec:
  scaleTargetRef: {name: simapp}
  minReplicaCount: 0
  maxReplicaCount: 20
  pollingInterval: 10
  triggers:
    - type: aws-sqs-queue
      authenticationRef: {name: simapp}
      metadata:
        queueURL: https://sqs.us-east-1.amazonaws.com/123456789012/racers
        awsRegion: us-east-1
        # Racers for each pod. Those being raced count too, so the last pod outlives the last race.
        queueLength: "10"
        scaleOnInFlight: "true"

# For the Dask operator. Change `image` to where you pushed deploy/Dockerfile's image.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: dcv
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: &not-root
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
      volumes: &volumes
        - name: tls
          secret:
            secretName: dcv-tls
            defaultMode: 0400
      containers:
        - name: scheduler
          image: &image dcv:0.2.0
          args: [scheduler, 0.0.0.0, --dashboard-address, "0.0.0.0:8787"]
          env:
            # The operator has no key, so it asks over HTTP how many workers are wanted.
            - name: DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES
              value: >-
                ["distributed.http.scheduler.api", "distributed.http.scheduler.info",
                "distributed.http.health", "distributed.http.statics"]
          ports:
            - {name: tcp-comm, containerPort: 8786}
            - {name: http-dashboard, containerPort: 8787}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
          resources:
            requests: {cpu: "1", memory: 4Gi}
          securityContext: &no-privileges
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - {name: tls, mountPath: /run/secrets/dcv, readOnly: true}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: dcv
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard}
  worker:
    replicas: 0
    spec:
      automountServiceAccountToken: false
      securityContext: *not-root
      volumes: *volumes
      containers:
        - name: worker
          image: *image
          args: [worker, $(DASK_SCHEDULER_ADDRESS), --nworkers, "1", --name, $(DASK_WORKER_NAME)]
          env:
            # The operator's own value begins with tcp://.
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://dcv-scheduler:8786"}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext: *no-privileges
          volumeMounts: *mounts
---
apiVersion: kubernetes.dask.org/v1
kind: DaskAutoscaler
metadata:
  name: dcv
spec:
  cluster: dcv
  minimum: 0
  maximum: 64
---
# TLS does not cover port 8787. Only the operator may reach it; people use `kubectl port-forward`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dcv-scheduler
spec:
  podSelector:
    matchLabels:
      dask.org/cluster-name: dcv
      dask.org/component: scheduler
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8786}]
    - ports: [{port: 8787}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
          podSelector:
            matchLabels: {app.kubernetes.io/name: dask-kubernetes-operator}

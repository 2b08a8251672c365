# A head and football workers for the KubeRay operator. See docs/clusters.md.
# Push both images where the cluster can pull them, and make the token first:
#   kubectl create secret generic gdr-ray-token --from-literal=auth_token="$(openssl rand -hex 32)"
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: gdr-runs
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: gdr
spec:
  rayVersion: 2.61.0
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams: {dashboard-host: 127.0.0.1}
    template:
      spec:
        securityContext: &pod-security {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
        volumes: &volumes
          - name: runs
            persistentVolumeClaim: {claimName: gdr-runs}
        containers:
          - name: head
            image: gdr-head:latest
            imagePullPolicy: IfNotPresent
            env: &env
              - {name: RAY_AUTH_MODE, value: token}
              - name: RAY_AUTH_TOKEN
                valueFrom:
                  secretKeyRef: {name: gdr-ray-token, key: auth_token}
            securityContext: &container-security
              allowPrivilegeEscalation: false
              capabilities: {drop: [ALL]}
            volumeMounts: &mounts
              - {name: runs, mountPath: /runs}
            resources:
              limits: {cpu: "2", memory: 8Gi}
  workerGroupSpecs:
    - groupName: football
      replicas: 1
      minReplicas: 1  # a pod with the engine, for gdr evaluate
      maxReplicas: 64
      rayStartParams:
        resources: '"{\"football\": 1}"'
      template:
        spec:
          securityContext: *pod-security
          volumes: *volumes
          containers:
            - name: football
              image: gdr-football:latest
              imagePullPolicy: IfNotPresent
              env: *env
              securityContext: *container-security
              volumeMounts: *mounts
              resources:
                limits: {cpu: "1", memory: 3Gi}
  enableInTreeAutoscaling: true
  autoscalerOptions:
    idleTimeoutSeconds: 300
    env: *env
    securityContext: *container-security

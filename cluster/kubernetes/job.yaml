# Run a sweep's client inside Kubernetes. Set the image (twice), the storage and the arguments, put
# the corpus on harness-corpora, then: kubectl apply --filename cluster/kubernetes/job.yaml
# An evicted client restarts and resumes. The run is stored on harness-runs.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: harness
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: harness
rules:
  - apiGroups: [kubernetes.dask.org]
    resources: [daskclusters]
    verbs: [create, get, delete]
  - apiGroups: [kubernetes.dask.org]
    resources: [daskworkergroups]
    verbs: [create, list, patch, delete] # create is for workers with GPUs
  - apiGroups: [apps]
    resources: [deployments] # to remove idle workers
    verbs: [list, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [secrets] # the sweep's TLS key
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/portforward] # only for a client outside the cluster
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: harness
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: harness }
subjects:
  - { kind: ServiceAccount, name: harness }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: harness-corpora
spec:
  accessModes: [ReadWriteMany] # every worker mounts it
  resources:
    requests: { storage: 100Gi }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: harness-runs
spec:
  accessModes: [ReadWriteOnce] # only the client writes results
  resources:
    requests: { storage: 10Gi }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: harness
data:
  harness.yaml: | # see dask.yaml for the other settings
    kubernetes:
      image: registry.example.org/diarization-harness:0.2.0
      volumes:
        - name: corpora
          persistentVolumeClaim: { claimName: harness-corpora, readOnly: true }
      volume-mounts:
        - { name: corpora, mountPath: /corpora, readOnly: true }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: harness-sweep
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        app.kubernetes.io/name: diarization-harness
    spec:
      serviceAccountName: harness
      restartPolicy: Never
      terminationGracePeriodSeconds: 90 # to remove the workers
      securityContext: { runAsNonRoot: true, fsGroup: 10001 }
      containers:
        - name: client
          image: registry.example.org/diarization-harness:0.2.0
          args:
            - sweep
            - --cluster=kubernetes
            - --workers=100
            - --dataset=/corpora/meetings
            - --out=/runs/meetings
          resources:
            requests: { cpu: "1", memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: corpora, mountPath: /corpora, readOnly: true }
            - { name: runs, mountPath: /runs }
            - { name: settings, mountPath: /etc/dask, readOnly: true }
      volumes:
        - name: corpora
          persistentVolumeClaim: { claimName: harness-corpora, readOnly: true }
        - name: runs
          persistentVolumeClaim: { claimName: harness-runs }
        - name: settings
          configMap: { name: harness }

# Site settings for `harness sweep --cluster kubernetes`. Copy to ~/.config/dask/harness.yaml, or
# name the file in DASK_CONFIG. Only the image is required. `--dry-run` prints the manifest.
kubernetes:
  image: registry.example.org/diarization-harness:0.2.0 # built from cluster/Containerfile
  namespace: null # null selects the namespace of kubectl's context
  resources: # of each pod; a pod is one worker, on one core
    requests: { cpu: "1", memory: 2Gi }
    limits: { memory: 4Gi }
  env: {}

  # The workers' copy of the corpus. If the client has it elsewhere, add
  # --worker-path /client/directory=/corpora to the sweep.
  volumes:
    - name: corpora
      persistentVolumeClaim: { claimName: harness-corpora, readOnly: true }
  volume-mounts:
    - { name: corpora, mountPath: /corpora, readOnly: true }

  # Other fields of the pods' spec.
  pod: {}
  #  imagePullSecrets: [{ name: registry }]
  #  nodeSelector: { pool: batch }

  # The pods for tasks that declare GPUs: the resource to request, and more fields of their spec.
  gpu-resource: nvidia.com/gpu
  gpu-pod: {}
  #  nodeSelector: { pool: gpu }

  idle-timeout: 5 minutes # the operator then deletes the cluster of a killed client

harness:
  worker-timeout: 10 minutes # fail after this long without any worker
  max-gpu-workers: 4 # the most pods with GPUs

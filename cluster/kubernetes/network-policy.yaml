# Restricts ingress to a sweep's pods, in addition to the TLS that protects their traffic.
# kubectl apply --filename cluster/kubernetes/network-policy.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: harness
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: diarization-harness
  policyTypes: [Ingress]
  ingress:
    - from: # the client, the scheduler and the workers
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: diarization-harness
    - from: # the operator, which polls the scheduler's idle status
        - namespaceSelector: {}
          podSelector:
            matchLabels:
              app.kubernetes.io/name: dask-kubernetes-operator
      ports:
        - port: 8787

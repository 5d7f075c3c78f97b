#!/bin/bash
# Start a Kubernetes control plane and the Dask operator, with kubelet.py as the only node.
# Called by inside.sh.
set -euo pipefail
script_directory=$(dirname "$(realpath "$0")")
state_directory=$(dirname "$KUBECONFIG")
mkdir -m 700 "$state_directory"
cd "$state_directory"
server=https://127.0.0.1:6443

# The API server, the node and the service account tokens share one self-signed key pair.
openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=rig \
  -addext subjectAltName=IP:127.0.0.1 -keyout rig.key -out rig.crt 2>/dev/null
token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >tokens.csv
{
  kubectl config set-cluster rig --server="$server" --certificate-authority=rig.crt --embed-certs
  kubectl config set-credentials admin --token="$token"
  kubectl config set-context rig --cluster=rig --user=admin --namespace=default
  kubectl config use-context rig
} >/dev/null

# Replaces cluster DNS. The operator resolves NAME.default. A client resolves NAME.default.svc, which
# succeeds only for a cluster named "inside"; with any other name it uses port forwarding.
start_daemon dns dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts \
  --listen-address=127.0.0.1 --bind-interfaces --local=/default/svc/ \
  --address=/default/inside-scheduler.default.svc/127.0.0.1
wait_until getent ahostsv4 any.default

start_daemon etcd etcd --data-dir=etcd --unsafe-no-fsync --log-level=error
start_daemon apiserver kube-apiserver --etcd-servers=http://127.0.0.1:2379 \
  --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
  --tls-cert-file=rig.crt --tls-private-key-file=rig.key \
  --token-auth-file=tokens.csv --authorization-mode=RBAC \
  --service-account-issuer="$server" \
  --service-account-key-file=rig.key --service-account-signing-key-file=rig.key \
  --service-cluster-ip-range=127.96.0.0/24 --kubelet-preferred-address-types=InternalIP
wait_until kubectl get --raw=/readyz

# Create the CRDs before the garbage collector starts, because it discovers new kinds slowly.
package_file=$(python -c 'import importlib.util as u; print(u.find_spec("dask_kubernetes").origin)')
kubectl create --filename \
  "$(dirname "$package_file")/operator/deployment/helm/dask-kubernetes-operator/crds" >crds.log 2>&1
wait_until kubectl wait --for=condition=Established customresourcedefinitions --all

standalone_options=(--kubeconfig="$KUBECONFIG" --secure-port=0 --leader-elect=false)
start_daemon controllers kube-controller-manager "${standalone_options[@]}" \
  --controllers=deployment,replicaset,garbagecollector,serviceaccount
start_daemon scheduler kube-scheduler "${standalone_options[@]}"
start_daemon operator python -m kopf run --standalone --all-namespaces \
  --liveness=http://127.0.0.1:8080/ready --module=dask_kubernetes.operator.controller
start_daemon kubelet python "$script_directory/kubelet.py"
wait_until kubectl get node/rig serviceaccount/default
wait_until bash -c ': </dev/tcp/127.0.0.1/8080'

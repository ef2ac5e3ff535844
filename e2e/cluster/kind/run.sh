#!/usr/bin/env bash
# Runs the cluster suite on a throw-away kind cluster. Needs Docker and kind; arguments go to jest.
set -euo pipefail
cd "$(dirname "$0")/../../.."
name=hsm-test
export HSM_TEST_KUBECONFIG=$PWD/.cluster/kind.kubeconfig HSM_TEST_NODE_LINK=$PWD/e2e/cluster/kind/node-link.sh
export HSM_TEST_OPERATOR_IMAGE=localhost/hsm-secrets-operator:test HSM_TEST_AGENT_IMAGE=localhost/hsm-secrets-agent:softhsm
shipped_agent=localhost/hsm-secrets-agent:test

docker build -f deploy/images/Dockerfile --target operator -t "$HSM_TEST_OPERATOR_IMAGE" .
docker build -f deploy/images/Dockerfile --target agent -t "$shipped_agent" .
docker build -f e2e/cluster/softhsm.Dockerfile --build-arg AGENT_IMAGE="$shipped_agent" -t "$HSM_TEST_AGENT_IMAGE" e2e/cluster

mkdir -p .cluster
kind create cluster --name "$name" --kubeconfig "$HSM_TEST_KUBECONFIG" --wait 5m --config - <<CONFIG
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes: [{ role: control-plane }, { role: worker }, { role: worker }]
CONFIG
trap 'kind delete cluster --name "$name" --kubeconfig "$HSM_TEST_KUBECONFIG"' EXIT
kind load docker-image --name "$name" "$HSM_TEST_OPERATOR_IMAGE" "$HSM_TEST_AGENT_IMAGE"
npm run test:cluster -- "$@"

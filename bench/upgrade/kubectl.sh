#!/usr/bin/env bash
# kubectl.sh NAMESPACE DIRECTORY...    Each directory holds one release, as crds.yaml and rest.yaml.
set -euo pipefail
namespace=$1
shift
established() { kubectl wait --for condition=Established customresourcedefinitions --all; }
for release in "$@"; do
  kubectl apply --server-side --force-conflicts --filename "$release/crds.yaml"
  # It fails on a CRD so new that it has no conditions yet.
  established || established
  kubectl apply --server-side --force-conflicts --namespace "$namespace" --filename "$release/rest.yaml"
  kubectl rollout status --namespace "$namespace" deployments,statefulsets
done

#!/usr/bin/env bash
# helm.sh NAMESPACE DIRECTORY...    Each directory is one release, as a chart.
set -euo pipefail
namespace=$1
shift
for release in "$@"; do
  helm upgrade --install --wait --namespace "$namespace" "$namespace" "$release"
done

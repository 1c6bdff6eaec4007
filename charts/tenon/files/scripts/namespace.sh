# Creates Tenon's namespace or updates its retention, and then idles, since a pod's containers must all keep running.
set -eu
trap 'exit 0' TERM INT

namespace() {
  temporal operator namespace "$1" --namespace "$TEMPORAL_NAMESPACE" --retention "$RETENTION" --command-timeout 20s
}

until namespace update || namespace create; do
  echo "Waiting for Temporal at $TEMPORAL_ADDRESS"
  sleep 2
done
touch "$HOME/namespace-ready"

while true; do
  sleep 3600 &
  wait
done

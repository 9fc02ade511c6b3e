#!/usr/bin/env bash
# The gate with only git and curl: gate-with-curl.sh PROJECT BASE
# It measures what is committed, with the default settings. Exit 0 passed, 1 regression, 2 could not measure.
set -Eeuo pipefail
trap 'exit 2' ERR
if [[ $# != 2 || -z ${SYNCPOINT_URL:-} || -z ${SYNCPOINT_TOKEN:-} ]]; then
  echo "Usage: SYNCPOINT_URL=... SYNCPOINT_TOKEN=... $0 PROJECT origin/main" >&2
  exit 2
fi
project=${1//\\/\\\\} base=$2
project=${project//\"/\\\"}

api() {
  local path=$1
  shift
  curl -sS --fail-with-body --retry 10 --retry-connrefused -H "Authorization: Bearer $SYNCPOINT_TOKEN" \
    "$@" "${SYNCPOINT_URL%/}/api/v1/$path"
}
# The first field of this name in an answer.
field() {
  local answer
  answer=$(cat)
  [[ $answer =~ \"$1\":\"?([a-z0-9]+) ]] || { echo "$answer" >&2; return 1; }
  echo "${BASH_REMATCH[1]}"
}
upload() { git archive --format=tar.gz "$1" | api sources --data-binary @- | field id; }

cd "$(git rev-parse --show-toplevel)"
merge_base=$(git merge-base HEAD "$base")
source=$(upload HEAD)
baseline=$(upload "$merge_base")
job=$(api jobs -H "Idempotency-Key: $RANDOM-$RANDOM-$(date +%s)" --data @- <<JSON | field id
{"project": "$project", "commit": "$(git rev-parse HEAD)", "track": false, "timeout": 3600,
 "suite": {"source": "$source", "base": "$baseline", "base_commit": "$merge_base"}}
JSON
)

gate=null
while [[ $gate == null ]]; do
  sleep 2
  gate=$(api "jobs/$job/summary" | field gate)
done
api "jobs/$job/report?format=markdown"
case $gate in passed) exit 0 ;; regression) exit 1 ;; *) exit 2 ;; esac

#!/usr/bin/env bash
# run.sh CHANCERY: the official Python and TypeScript MCP clients, and grpcurl, against that binary.
# Needs a python with requirements.txt, Node.js 26 with package.json, grpcurl and jq.
set -euo pipefail
chancery=$(realpath "$1")
here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
server=""
passed=0

exec 4< <(exec python -u -m http.server --bind 127.0.0.1 --directory "$here/weather" 0 2>/dev/null)
provider=$!
trap 'kill "$provider" "$server" 2>/dev/null || true; rm -rf "$scratch"' EXIT
read -r _ _ _ _ _ port _ <&4
cat >"$scratch/chancery.toml" <<TOML
[search]
embeddings = "none"

[weather]
forecast_url = "http://127.0.0.1:$port/forecast.json"
geocoding_url = "http://127.0.0.1:$port/search.json"

[query.sources.sales]
url = "sqlite:demo/sales.db"
tables = ["*"]
roles = ["assistant"]
TOML

new_folder() {
  local folder
  folder=$(mktemp -d -p "$scratch")
  cp "$scratch/chancery.toml" "$folder" && echo "$folder"
}

# Serves a fresh demo firm, and sets $data, $addresses and the assistant's $token.
serve() {
  data=$(new_folder)
  exec 3< <(exec "$chancery" serve "$@" --demo --json --listen 127.0.0.1:0 --data "$data")
  server=$!
  read -r addresses <&3
  token=$("$chancery" token create assistant@demo.example --data "$data")
}

pass() {
  kill "$server" 2>/dev/null && wait "$server"
  echo "ok: $*"
  passed=$((passed + 1))
}

for story in "python $here/story.py" "node $here/story.mjs"; do
  for revision in 2025-11-25 2026-07-28; do
    serve
    "${story%% *}" "${story#* }" "$revision" http "$(jq -r .mcp <<<"$addresses")" "$token"
    pass "${story%% *} over HTTP, $revision"
    "${story%% *}" "${story#* }" "$revision" stdio "$chancery" stdio --demo --user assistant@demo.example --data "$(new_folder)"
    pass "${story%% *} over stdio, $revision"
  done
done

# rpc METHOD JSON FILTER: calls the one service that is served, and checks the answer with jq.
rpc() {
  grpcurl -plaintext -format-error -H "authorization: Bearer $token" -d "$2" "$(jq -r .grpc <<<"$addresses")" "$service/$1" >"$scratch/answer" 2>&1 || true
  jq -e "$3" "$scratch/answer" >/dev/null || { echo "$1: not $3" && cat "$scratch/answer" && exit 1; }
}

audited() {
  "$chancery" audit export --data "$data" | jq -es --argjson expected "$1" '[.[] | select(.via == "grpc") | [.action, .outcome]] == $expected' >/dev/null
}

serve cases
service=chancery.cases.v1.CaseService
[ "$(grpcurl -plaintext "$(jq -r .grpc <<<"$addresses")" list | grep chancery)" = "$service" ]
rpc CreateNewCase '{"project_id": 1, "title": "VAT return"}' '.caseId == "8"'
rpc UploadFileMetadata '{"case_id": 8, "filename": "receipts.zip", "file_size": 12}' '.fileUploadId == "8"'
rpc GetCase '{"case_id": 5}' '.code == 5'
audited '[["create_new_case", "ok"], ["upload_file_metadata", "ok"], ["get_case", "denied"]]'
pass "grpcurl on cases alone"

serve tasks
service=chancery.tasks.v1.TaskService
rpc CreateTask '{"title": "Sort the receipts", "case_id": 1}' '.task.clientId == "1" and .task.priority == "PRIORITY_MEDIUM"'
rpc UpdateTask '{"task_id": 11, "expected_version": 1, "status": "STATUS_DONE"}' '.task.version == "2"'
rpc UpdateTask '{"task_id": 11, "expected_version": 1, "status": "STATUS_TODO"}' '.code == 10 and .details[0].reason == "VERSION_CONFLICT"'
rpc GetTask '{"task_id": 8}' '.code == 5 and .details[0].metadata == null'
token=wrong
rpc GetTask '{"task_id": 1}' '.code == 16'
audited '[["create_task", "ok"], ["update_task", "ok"], ["update_task", "error"], ["get_task", "denied"], ["get_task", "denied"]]'
pass "grpcurl on tasks alone"

echo "$passed passed, 0 failed"

#!/usr/bin/env bash
# Installs the peers and load generators, builds Chancery and runs bench.py with the given arguments.
# Needs Debian, Python 3, g++ and micromamba.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
home=${PEERS_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/chancery-peers}

install_peers() (
  mkdir -p "$home/js" && cd "$home"
  export PATH=$home/node/bin:$PATH
  packages=(wrk nghttp2-client ripgrep poppler-utils nats-server)
  dpkg -s "${packages[@]}" >/dev/null 2>&1 || { apt-get update -qq && apt-get install -y -qq "${packages[@]}"; }
  [ -d py ] || python3 -m venv py
  py/bin/pip -q install -r "$here/requirements.txt" toolbox-server==1.15.0 mcp==2.4.1 fastmcp==4.2.12 uvloop httptools
  [ -d node ] || micromamba create -q -y -p "$home/node" -c conda-forge nodejs=26
  [ -d postgres ] || micromamba create -q -y -p "$home/postgres" -c conda-forge postgresql pgvector
  cd js
  [ -f package.json ] || echo '{"private":true}' >package.json
  npm i --ignore-scripts --no-audit --no-fund zod@4.6.7 better-sqlite3@12.11.1 @modelcontextprotocol/{server@2.6.0,node@2.1.2,server-filesystem@2026.8.31}
  [ -f node_modules/better-sqlite3/build/Release/better_sqlite3.node ] ||
    npm_config_build_from_source=true npm_config_nodedir=$home/node npm rebuild better-sqlite3
)

install_peers >&2
cargo build --release --bins --examples --manifest-path "$here/../../Cargo.toml"
exec "$home/py/bin/python" "$here/bench.py" "${CARGO_TARGET_DIR:-$here/../../target}/release/chancery" "$@"

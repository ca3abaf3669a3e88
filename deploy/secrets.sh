#!/bin/sh
# secrets.sh FOLDER SETTINGS: makes the secrets that are missing, in a subfolder for each program that
# reads them, and joins Chancery's to the firm's SETTINGS. Fails if those are invalid.
set -eu
umask 077
# An error here names the file that the operator edits, with its own line numbers.
chancery serve --check --config "$2"
settings=$(cat "$2")
cd "$1"

# write FILE MODE: from standard input, and whole or not at all.
write() {
  cat >"$1.new"
  chmod "$2" "$1.new"
  sync "$1.new"
  mv "$1.new" "$1"
}

# secret FILE MODE: prints it.
secret() {
  [ -s "$1" ] || od -An -N32 -tx1 /dev/urandom | tr -d ' \n' | write "$1" "$2"
  cat "$1"
}

# Postgres and NATS run as other users. Each mounts only its own subfolder.
postgres=$(secret postgres/password 644)
nats=$(secret nats/password 600)
key=$(secret chancery/internal.key 600)

write nats/nats.conf 644 <<CONF
authorization { user: chancery, password: "$nats" }
CONF

write chancery/unchecked.toml 600 <<TOML
database_url = "postgres://chancery:$postgres@postgres:5432/chancery"
nats_url = "nats://chancery:$nats@nats:4222"
internal_key = "$key"
$settings
TOML
if ! chancery serve --check --config chancery/unchecked.toml; then
  echo "$2 conflicts with the generated database_url, nats_url and internal_key. Override those in .env." >&2
  exit 1
fi
mv chancery/unchecked.toml chancery/chancery.toml

#!/bin/sh
# Write the random secrets that compose.yaml's cluster profile mounts. Those that exist are kept.
set -eu
cd "$(dirname "$0")"

# Compose mounts each file with its own mode, for users that differ by container, so the folder guards them.
mkdir -p secrets
chmod 700 secrets
cd secrets
umask 022

for name in api_keys postgres_password; do
    [ -s "$name" ] || od -An -N32 -tx1 /dev/urandom | tr -d ' \n' > "$name"
done
[ -s database_url ] || echo "postgresql://turngate:$(cat postgres_password)@postgres/turngate" > database_url
echo "The operator's key is in $PWD/api_keys"

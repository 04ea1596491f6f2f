#!/bin/sh
# Installs Postgres, with pgvector where that is packaged, unless it is there: from conda-forge into the folder given, or from Debian.
set -eu

if command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1; then
    exit
fi
conda=$(command -v micromamba || command -v conda || true)
# Under root the server runs as another user, who may not be able to reach the folder.
if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends postgresql >/dev/null
    pgvector="postgresql-$(ls /usr/lib/postgresql | tail -1)-pgvector"
    if apt-cache show "$pgvector" >/dev/null 2>&1; then
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$pgvector" >/dev/null
    fi
elif [ -n "$conda" ]; then
    "$conda" create --yes --quiet --prefix "$PWD/$1" --override-channels --channel conda-forge postgresql pgvector
else
    echo "The tests need Postgres. Install it, as with: sudo apt-get install postgresql" >&2
    exit 1
fi

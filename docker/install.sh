#!/bin/sh
# The image's install step: from the source folder, put Turngate and its pinned dependencies in the folder $1.
set -eu
target=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1

# The build tools stay in an environment of their own, which also lends its pip.
python3 -m venv "$work/tools"
"$work/tools/bin/pip" install --constraint requirements.lock hatchling
"$work/tools/bin/hatchling" build --target wheel --directory "$work/wheel"

python3 -m venv --without-pip "$target"
set -- "$work"/wheel/*.whl
"$work/tools/bin/pip" --python "$target/bin/python" install --constraint requirements.lock "$1${EXTRAS:+[$EXTRAS]}"
cp docker/healthcheck.py "$target/"

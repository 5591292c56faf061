#!/usr/bin/env bash
# Runs the tests on another Spark, in an environment of its own under build/.
#   scripts/test_spark_version.sh oldest|newest [pytest arguments]
set -euo pipefail
cd "$(dirname "$0")/.."

case ${1:-} in
  oldest) versions=('pyspark==3.5.*' 'numpy==1.23.*' 'pandas==1.5.*' 'pyarrow==14.*' setuptools) ;;
  newest) versions=(--upgrade pyspark) ;;
  *) echo "Usage: $0 oldest|newest [pytest arguments]" >&2; exit 2 ;;
esac
environment=${TRUSTREC_BUILD:-build}/spark-$1
shift

[[ -d $environment ]] || .venv/bin/uv venv --quiet --python .venv/bin/python "$environment"
.venv/bin/uv pip install --quiet --python "$environment" -e '.[postgres,test,tune]' "${versions[@]}"
.venv/bin/uv pip freeze --quiet --python "$environment" | grep -E '^(pyspark|numpy|pandas|pyarrow|numba)=' | xargs
# Numba's compiled code belongs to one environment, and would replace that of the others.
export NUMBA_CACHE_DIR=$(cd "$environment" && pwd)/numba
exec "$environment/bin/python" -m pytest "$@"

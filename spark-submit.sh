#!/usr/bin/env bash
# Runs the refresh with spark-submit, and exits with the job's exit code. See docs/platforms.md.
set -euo pipefail

usage="Usage: $0 CONFIG [--ship-env[=ARCHIVE]] [spark-submit options] [-- trustrec run options]

  --ship-env           pack this Python's trustrec and its dependencies, and send them along
  --ship-env=ARCHIVE   send an archive made earlier, by us, venv-pack or conda-pack

Example: $0 nightly.toml --master yarn --ship-env -- --run-id 2027-01-01"

fail() { echo "Error: $*" >&2; exit 2; }

case ${1:-} in
  -h | --help) echo "$usage"; exit 0 ;;
  "" | -*) echo "$usage" >&2; exit 2 ;;
esac
config=$1
shift
[[ -f $config ]] || fail "there is no config file $config"
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

# Spark keeps only the last --files and --archives, so the user's are held back and joined to ours.
options=() job_options=() ship="" archive="" files="" archives="" properties="" master="" mode=""
while (($#)); do
  option=$1
  shift
  case $option in
    --) job_options+=("$@"); break ;;
    --ship-env) ship=yes; continue ;;
    --ship-env=*) ship=yes archive=${option#*=}; continue ;;
    --force) job_options+=("$option"); continue ;;
    --*=*) value=${option#*=} option=${option%%=*} ;;
    --verbose | -v | --supervise | --load-spark-defaults) options+=("$option"); continue ;;
    *) (($#)) || fail "$option needs a value"; value=$1; shift ;;
  esac
  case "$option $value" in
    "--run-id "* | "--as-of "* | "--set "*) job_options+=("$option" "$value"); continue ;;
    "--files "* | *" spark.files="*) files+=${value#spark.files=},; continue ;;
    "--archives "* | *" spark.archives="*) archives+=${value#spark.archives=},; continue ;;
    "--master "* | *" spark.master="*) master=${value#spark.master=} ;;
    "--deploy-mode "* | *" spark.submit.deployMode="*) mode=${value#spark.submit.deployMode=} ;;
    "--properties-file "*) properties=$value ;;
  esac
  options+=("$option" "$value")
done

python=${PYSPARK_DRIVER_PYTHON:-${VIRTUAL_ENV:+$VIRTUAL_ENV/bin/python}}
[[ -n $python || ! -x $here/.venv/bin/python ]] || python=$here/.venv/bin/python
python=${python:-${PYSPARK_PYTHON:-python3}}

if [[ -z ${SPARK_HOME:-} ]] && ! command -v spark-submit >/dev/null; then
  SPARK_HOME=$("$python" -c 'import importlib.util as u
print(u.find_spec("pyspark").submodule_search_locations[0])' 2>/dev/null) ||
    fail "Spark is missing. Set SPARK_HOME, or run: pip install '.[spark]'"
  export SPARK_HOME
fi
command -v "${JAVA_HOME:+$JAVA_HOME/bin/}java" >/dev/null ||
  fail "Java is missing. Install Java 17 or 21 (apt install openjdk-17-jre-headless)."

site_setting() {
  local file=${properties:-${SPARK_CONF_DIR:-${SPARK_HOME:-}/conf}/spark-defaults.conf}
  [[ ! -r $file ]] || sed -nE "s/^[[:space:]]*$1[[:space:]=]+([^[:space:]]+).*/\1/p" "$file" | tail -n 1
}
master=${master:-$(site_setting spark.master)}
master=${master:-${MASTER:-}}
mode=${mode:-$(site_setting spark.submit.deployMode)}
# Spark takes these as URIs, in which a space, comma or # means something else.
uri() { "$python" -c 'import pathlib, sys; print(pathlib.Path(sys.argv[1]).resolve().as_uri())' "$1"; }

ours=() # they go first, so that the user's options win
unless_set() { [[ -n $(site_setting "$1") ]] || ours+=(--conf "$1=$2"); }
unless_set spark.log.level ERROR
unless_set spark.ui.showConsoleProgress false
java_options=-Dderby.stream.error.file=/dev/null

if [[ $master == local || $master == local\[* || -z $master ]]; then
  export SPARK_LOCAL_IP=127.0.0.1 PYSPARK_PYTHON=$python
  ship="" # local executors use this Python as it is
  # A batch job wants throughput, but Java refuses to start with two collectors.
  [[ ${options[*]:-} == *-XX:+Use*GC* || -n $(site_setting spark.driver.extraJavaOptions) ]] ||
    java_options+=" -XX:+UseParallelGC"
  # Where this fails, so will the job, and with a better message.
  if memory=$("$python" -c 'import glob, os, sys
sys.path += glob.glob(os.environ.get("SPARK_HOME", "") + "/python/lib/*.zip")
from trustrec_spark.cli.session import local_memory_mb
print(local_memory_mb())' 2>/dev/null); then
    unless_set spark.driver.memory "${memory}m"
  fi
  unless_set spark.ui.enabled false
elif [[ $master == yarn || $master == k8s://* ]]; then
  # Python lives in a container's overhead, and Spark's default is too small for one block.
  for side in driver executor; do
    [[ ${options[*]:-} == *spark.$side.memoryOverheadFactor=* ]] ||
      [[ -n $(site_setting "spark.$side.memoryOverheadFactor") ]] ||
      unless_set "spark.$side.memoryOverhead" 2g
  done
fi
unless_set spark.driver.defaultJavaOptions "$java_options"

if [[ -n $ship ]]; then
  [[ -n $archive ]] || archive=$("$python" "$here/scripts/pack_environment.py")
  if [[ $archive != *://* ]]; then
    [[ -f $archive ]] || fail "there is no archive $archive"
    archive=$(uri "$archive")
  fi
  archives+=$archive#environment,
  export PYSPARK_PYTHON=./environment/bin/python
  ours+=(--conf "spark.pyspark.python=$PYSPARK_PYTHON")
fi

if [[ $mode == cluster ]]; then
  [[ $master != spark://* ]] || fail "a standalone cluster runs Python only in client mode"
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cp "$config" "$scratch/trustrec.toml"
  files+=$(uri "$scratch/trustrec.toml"),
  config=trustrec.toml
  unset PYSPARK_DRIVER_PYTHON
  unless_set spark.yarn.maxAppAttempts 1 # a run that the gate stopped would only be stopped again
else
  export PYSPARK_DRIVER_PYTHON=$python
  ours+=(--conf "spark.pyspark.driver.python=$python")
fi
for kind in files archives; do
  site=$(site_setting "spark.$kind")
  [[ -z ${!kind} ]] || ours+=("--$kind" "${site:+$site,}${!kind%,}")
done

command=("${SPARK_HOME:+$SPARK_HOME/bin/}spark-submit" --name trustrec ${ours[@]+"${ours[@]}"}
  ${options[@]+"${options[@]}"} "$here/jobs/refresh.py" "$config" ${job_options[@]+"${job_options[@]}"})
[[ $mode == cluster ]] || exec "${command[@]}"

# In cluster mode spark-submit ends with 1 for any failure on YARN, and with 0 whatever happened on
# Kubernetes. Both print the driver's exit code.
status=0
"${command[@]}" 2>&1 | tee "$scratch/output" || status=$?
reported=$(sed -nE 's/.*(exit code: |User application exited with (status )?)([0-9]+).*/\3/p' \
  "$scratch/output" | grep -v '^0$' | tail -n 1) || true
exit "${reported:-$status}"

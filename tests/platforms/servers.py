"""Real servers on loopback, for the platform tests and the scripts."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import venv
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pyspark

ROOT = Path(__file__).resolve().parents[2]
SPARK_HOME = Path(pyspark.__file__).parent
# On tiny data the optimising compiler costs more than it saves. Without it, the JVM would choose a
# code cache that is too small for Spark.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"
TRUSTREC = str(Path(sys.executable).with_name("trustrec"))


def clean_environment(**changes):
    """Without what this process's own Spark has put there."""
    kept = {key: value for key, value in os.environ.items() if "SPARK" not in key}
    python = {"PATH": f"{Path(sys.executable).parent}:{kept['PATH']}", "VIRTUAL_ENV": sys.prefix}
    return kept | python | {"SPARK_LOCAL_IP": "127.0.0.1"} | changes


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, process, what, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, f"the process ended with {process.returncode} before {what}"
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.01)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def kill(process):
    """SIGKILL for a process that we started, and for all that it started."""
    if process.poll() is None:
        root = psutil.Process(process.pid)
        for member in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextmanager
def started(command, log, port=None, **options):
    with Path(log).open("ab") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        if port:
            wait_until(lambda: listens(port), process, f"port {port} opened; see {log}")
        yield process
    finally:
        kill(process)


@dataclass
class Postgres:
    port: int
    password: str
    user: str = "trustrec"

    @property
    def url(self):
        return f"postgresql://{self.user}@127.0.0.1:{self.port}/postgres"

    @property
    def jdbc_url(self):
        return f"jdbc:postgresql://127.0.0.1:{self.port}/postgres"

    def connect(self, **options):
        import psycopg

        return psycopg.connect(self.url, password=self.password, autocommit=True, **options)


@contextmanager
def postgres_server():
    debian = os.pathsep.join(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
    initdb = shutil.which("initdb") or shutil.which("initdb", path=debian)
    assert initdb, "PostgreSQL is missing: apt install postgresql"
    server = Postgres(free_port(), secrets.token_hex(8))
    owner = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(server.password)
        if owner:
            shutil.chown(folder, owner)

        options = ["-N", "-EUTF8", "-U", server.user, "-Ascram-sha-256", "--pwfile=password"]
        subprocess.check_output([initdb, "data", *options], cwd=folder, user=owner)
        postgres = [Path(initdb).with_name("postgres"), "-D", "data", "-F", "-k", ""]
        address = ["-h", "127.0.0.1", "-p", str(server.port)]
        log = Path(folder, "log")
        with started([*postgres, *address], log, cwd=folder, user=owner) as process:
            wait_until(lambda: "ready to accept" in log.read_text(), process, "it was ready")
            yield server


@contextmanager
def lake_servers(postgres, folder):
    """Spark's settings for Delta and a Hive metastore whose database several processes share.

    `ice` is an Iceberg catalog with views, and `ice_files` one without.
    """
    jars = Path(os.environ.get("TRUSTREC_TEST_JARS", ROOT / "build" / "jars"))
    assert any(jars.glob("*.jar")), "the jars are missing: make build/jars"
    port = free_port()
    java = ["java", *QUICK_JVM.split(), "-Dderby.system.durability=test"]
    derby = ["-cp", f"{jars}/*:{SPARK_HOME}/jars/*", "org.apache.derby.drda.NetworkServerControl"]
    address = ["start", "-h", "127.0.0.1", "-p", str(port), "-noSecurityManager"]
    with started([*java, *derby, *address], folder / "metastore.log", port, cwd=folder):
        yield _lake_settings(jars, f"jdbc:derby://127.0.0.1:{port}/hive", postgres, folder)


def _lake_settings(jars, metastore_url, postgres, folder):
    metastore = "spark.hadoop.javax.jdo.option.Connection"
    iceberg = "org.apache.iceberg.spark.SparkCatalog"
    return {
        "spark.driver.extraClassPath": f"{jars}/*",
        "spark.driver.extraJavaOptions": f"{QUICK_JVM} -Dderby.stream.error.file={os.devnull}",
        "spark.driver.memory": "3g",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.catalogImplementation": "hive",
        "spark.sql.warehouse.dir": f"{folder}/hive",
        f"{metastore}URL": f"{metastore_url};create=true",
        f"{metastore}DriverName": "org.apache.derby.client.ClientAutoloadedDriver",
        "spark.hadoop.datanucleus.schema.autoCreateAll": "true",
        "spark.hadoop.hive.metastore.schema.verification": "false",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension,"
        "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": "2",
        "spark.sql.catalog.ice": iceberg,
        "spark.sql.catalog.ice.type": "jdbc",
        "spark.sql.catalog.ice.uri": postgres.jdbc_url,
        "spark.sql.catalog.ice.jdbc.user": postgres.user,
        "spark.sql.catalog.ice.jdbc.password": postgres.password,
        "spark.sql.catalog.ice.jdbc.schema-version": "V1",
        "spark.sql.catalog.ice.warehouse": f"{folder}/ice",
        "spark.sql.catalog.ice_files": iceberg,
        "spark.sql.catalog.ice_files.type": "hadoop",
        "spark.sql.catalog.ice_files.warehouse": f"{folder}/ice_files",
    }


@contextmanager
def local_session(settings):
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    quiet = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    builder = SparkSession.builder.master("local[2]").config("spark.log.level", "OFF")
    with builder.config(map=quiet | settings).getOrCreate() as spark:
        yield spark


@contextmanager
def standalone_cluster(folder):
    """Yields the master's URL and two workers, whose Python has no package installed."""
    bare = folder / "bare python"
    venv.create(bare, symlinks=True)
    java = Path(shutil.which("java")).resolve().parents[1]
    environment = {
        "PATH": f"{bare}/bin:/usr/bin:/bin",
        "JAVA_HOME": os.environ.get("JAVA_HOME", str(java)),
        "SPARK_HOME": str(SPARK_HOME),
        "SPARK_SCALA_VERSION": "2.13",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_DAEMON_JAVA_OPTS": f"{QUICK_JVM} -Dspark.master.rest.enabled=false",
    }
    for package in ("trustrec_spark", "numba"):
        check = ["python3", "-c", f"import {package}"]
        assert subprocess.run(check, env=environment, cwd=folder, capture_output=True).returncode

    def daemon(kind, name, port, *arguments):
        address = ["--host", "127.0.0.1", "--port", str(port), "--webui-port", str(free_port())]
        command = [SPARK_HOME / "bin" / "spark-class", f"org.apache.spark.deploy.{kind}", *address]
        return started([*command, *arguments], folder / f"{name}.log", port, env=environment)

    port = free_port()
    url = f"spark://127.0.0.1:{port}"
    with ExitStack() as stack:
        stack.enter_context(daemon("master.Master", "master", port))
        workers = []
        for name in ("worker1", "worker2"):
            options = ["--cores", "1", "--memory", "2g", "--work-dir", folder / name, url]
            workers.append(
                stack.enter_context(daemon("worker.Worker", name, free_port(), *options))
            )
        yield url, workers


@contextmanager
def connect_server(folder):
    """Yields the address of a Spark Connect server."""
    port = free_port()
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.driver.memory": "6g",
        "spark.log.level": "ERROR",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": 2,
        "spark.ui.enabled": "false",
    }
    command = [SPARK_HOME / "bin" / "spark-submit", "--master", "local[2]"]
    command += [f"--conf={name}={value}" for name, value in settings.items()]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    environment = clean_environment(PYSPARK_PYTHON=sys.executable)
    with started(command, folder / "connect.log", port, cwd=folder, env=environment):
        yield f"sc://127.0.0.1:{port}"

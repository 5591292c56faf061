"""The SparkSession of a command: the one that is there, or a quiet local one."""

import logging
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException, PySparkRuntimeError
from pyspark.sql import SparkSession
from pyspark.sql.utils import to_str

from trustrec_spark.config.schema import Config
from trustrec_spark.config.secrets import redact
from trustrec_spark.errors import TrustrecError
from trustrec_spark.warehouse.embedded import session_settings

_INSTALL_JAVA = "Install Java 17 or 21 (apt install openjdk-17-jre-headless), or set JAVA_HOME."
_SPARK_LOG = "TRUSTREC_SPARK_LOG"
_UTC = {"spark.sql.session.timeZone": "UTC"}  # for times without a zone, on every machine alike
_SECONDS_TO_CANCEL = 5
_MEMORY_SHARE = 0.4  # the rest is for Python workers and the file cache
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@contextmanager
def spark_session(config: Config) -> Iterator[SparkSession]:
    """Only a session that this starts on its own is configured in full, and stopped at the end."""
    provided = {"SPARK_REMOTE", "SPARK_CONNECT_MODE_ENABLED", "DATABRICKS_RUNTIME_VERSION"}
    if active := SparkSession.getActiveSession():
        yield active  # on Connect, the builder would ask for its address again
    elif provided & set(os.environ):
        yield SparkSession.builder.getOrCreate()
    elif "PYSPARK_GATEWAY_PORT" in os.environ:
        yield _submitted(config)
    else:
        with _own(config) as spark, _briefly(config):
            yield spark


def local_memory_mb() -> int:
    """The heap for a local session: a share of the machine or container, from 1 to 31 GB."""
    sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists()]
    sizes += [int(limit) for limit in limits if limit.isdigit()]
    return min(max(int(min(sizes) * _MEMORY_SHARE) >> 20, 1024), 31 * 1024)


def _start(settings: dict) -> SparkSession:
    """A session without pyspark's handler for Ctrl-C.

    That handler calls Java on the connection that the signal interrupted, which fails both calls.
    """
    handler = signal.getsignal(signal.SIGINT)
    pairs = [(name, str(to_str(value))) for name, value in settings.items()]
    context = SparkContext.getOrCreate(SparkConf().setAll(pairs))

    def cancel_jobs() -> None:
        with suppress(Exception):  # Spark may have stopped already
            context.cancelAllJobs()

    def interrupt(*arguments: Any) -> None:
        try:
            handler(*arguments)  # type: ignore[misc, operator]
        except KeyboardInterrupt:  # other threads may be waiting for jobs
            canceller = threading.Thread(target=cancel_jobs, daemon=True)
            canceller.start()
            canceller.join(_SECONDS_TO_CANCEL)
            raise

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, interrupt if callable(handler) else handler)
    return SparkSession.builder.config(map=settings).getOrCreate()


def _submitted(config: Config) -> SparkSession:
    """spark-submit has started the JVM with the user's options, and will end it."""
    settings: dict = {**session_settings(config), **config.spark}
    spark = _start(settings)
    context = spark.sparkContext
    given = context.getConf()
    if not given.contains("spark.log.level"):
        context.setLogLevel("ERROR")
    local = str(context.master).startswith("local")
    for name, value in (
        _UTC | (_local_sql_settings(context.defaultParallelism) if local else {})
    ).items():
        if not given.contains(name):
            spark.conf.set(name, value)
    return spark


@contextmanager
def _own(config: Config) -> Iterator[SparkSession]:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=str(Path(home, "bin")) if home else None):
        where = f"in JAVA_HOME ({home})" if home else "on the PATH"
        raise TrustrecError(f"There is no Java {where}. {_INSTALL_JAVA}")
    settings: dict = _UTC | {
        "spark.app.name": "trustrec",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    if str(config.spark.get("spark.master", "local")).startswith("local"):
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        settings |= _local_sql_settings(os.cpu_count() or 1) | {
            "spark.master": "local[*]",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.memory": f"{local_memory_mb()}m",
            "spark.driver.maxResultSize": "0",
            # A batch job wants throughput, not the default collector's short pauses.
            "spark.driver.defaultJavaOptions": "-XX:+UseParallelGC",
        }
    settings |= session_settings(config) | config.spark
    for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger", "py4j"):
        logging.getLogger(name).disabled = True

    with tempfile.TemporaryFile() as log:
        try:
            with _children_write_to(log):
                spark = _start(settings)
        except PySparkRuntimeError:
            log.seek(0)
            said = redact(log.read().decode(errors="replace"), config).splitlines()
            said = [line for line in said if line.strip() and not line.startswith("\t")]
            raise TrustrecError(
                "\n".join([f"Spark did not start. {_INSTALL_JAVA} Java said:", *said[-3:]])
            ) from None
        try:
            yield spark
        finally:
            spark.stop()


@contextmanager
def _briefly(config: Config) -> Iterator[None]:
    """Turns Spark's own failures into a few lines."""
    try:
        yield
    except (Py4JError, PySparkException) as error:
        if os.environ.get(_SPARK_LOG):
            raise
        lines = [line for line in str(error).splitlines() if line and not line[0].isspace()]
        said = "\n".join(list(dict.fromkeys(lines))[:6])
        raise TrustrecError(
            f"Spark failed. Set {_SPARK_LOG}=1 to see its log.\n{redact(said, config)[:1500]}"
        ) from None


def _local_sql_settings(cores: int) -> dict[str, str]:
    return {
        "spark.sql.shuffle.partitions": str(4 * cores),  # not 200: every task has its cost
        "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning": "true",
    }


@contextmanager
def _children_write_to(log: IO[bytes]) -> Iterator[None]:
    """A JVM started in this block keeps `log` as its output for life, as do its Python workers.

    No log4j setting does this, as the JVM and Spark's launcher print before log4j is set up.
    TRUSTREC_SPARK_LOG=1 leaves the output where it is.
    """
    streams = () if os.environ.get(_SPARK_LOG) else (1, 2)
    saved = {stream: os.dup(stream) for stream in streams}
    try:
        for stream in saved:
            os.dup2(log.fileno(), stream)
        yield
    finally:
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)

"""The nightly refresh, for spark-submit: `spark-submit jobs/refresh.py CONFIG [run options]`."""

import sys

from trustrec_spark.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])

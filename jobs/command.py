"""Any other command on a cluster: `spark-submit jobs/command.py tune CONFIG`."""

from trustrec_spark.cli import main

if __name__ == "__main__":
    main()

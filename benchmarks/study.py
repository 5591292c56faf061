"""Runs conf/paper.toml, and prints the tables and draws the plot of docs/study.md.

TRUSTREC_DATA=... python benchmarks/study.py [--plot docs/study.png] [--adaptive] [KEY=VALUE ...]
"""

import argparse
import tempfile
import time
from pathlib import Path

from trustrec_spark.cli.session import spark_session
from trustrec_spark.config.loading import load_config
from trustrec_spark.report.charts import error_by_sparsity
from trustrec_spark.tools.study import study

PAPER = Path(__file__).parents[1] / "conf/paper.toml"


def print_table(title, table):
    rows = [[table.index.name, *table.columns], ["---"] * (table.shape[1] + 1)]
    rows += [[label, *row] for label, row in table.iterrows()]
    print(f"\n{title}\n", *("| " + " | ".join(map(str, row)) + " |" for row in rows), sep="\n")


def mean_and_spread(results, metric, rows, columns):
    cells = results.groupby([rows, columns], sort=False)[metric].agg(["mean", "std"])
    return cells.apply(lambda c: f"{c['mean']:.4f} ± {c['std']:.4f}", axis=1).unstack(sort=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot")
    parser.add_argument("--adaptive", action="store_true", help="default penalties; no grid")
    parser.add_argument("overrides", nargs="*")
    arguments = parser.parse_args()
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        config = load_config(PAPER, [f"warehouse.path={folder}", *arguments.overrides])
        if arguments.adaptive:
            config.model.reg_param = config.model.trust_reg_param = None
            config.study.reg_params = []
        with spark_session(config) as spark:
            results = study(spark, config)
            print(f"{len(results)} fits in {time.perf_counter() - start:.0f} s")

    sweep, grid = (results[results.experiment == name] for name in ("sweep", "grid"))
    for metric in ("rmse", "mae"):
        table = mean_and_spread(sweep, metric, "train_ratio", "model")
        table.insert(
            0, "sparsity", sweep.groupby("train_ratio").sparsity.mean().map("{:.2%}".format)
        )
        print_table(metric.upper(), table)
        errors = sweep.pivot_table(metric, ["repeat", "train_ratio"], "model")
        for model, rival in (("TrustSVD", "SVD++"), ("Default TrustSVD", "User mean")):
            gain = 100 * (1 - errors[model] / errors[rival])
            by_seed = gain.groupby("repeat").mean()
            print(f"\nGain of {model} over {rival}: {by_seed.mean():.3f}% ± {by_seed.std():.3f}")
            print("By ratio:", gain.groupby("train_ratio").mean().round(3).to_dict())
            print(f"In the worst split: {gain.min():.3f}%")
    if len(grid):
        print_table("Grid RMSE", mean_and_spread(grid, "rmse", "reg_param", "trust_reg_param"))
    if arguments.plot:
        error_by_sparsity(results).savefig(arguments.plot, dpi=110)


if __name__ == "__main__":
    main()

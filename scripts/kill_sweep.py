"""Kill `trustrec run` with SIGKILL at 20 moments, on Parquet and on Delta.

    python -m scripts.kill_sweep [parquet] [delta] [--moments FIRST LAST] [--publish-only]

After each kill, readers must see one whole run, and the next run must succeed unaided.
"""

import argparse
import tempfile
import time
from pathlib import Path

from tests.platforms.kills import Nights
from tests.platforms.servers import lake_servers, local_session, postgres_server, wait_until

# Each moment is a share of the time from one line of the job's output to the next, as measured on
# a run that is left alone. Most fall where the job writes.
MOMENTS = {
    "": (0.3, 0.7, 0.9),
    "read: started": (0.5,),
    "write: started": (0.1, 0.25, 0.4, 0.55, 0.7, 0.9),
    "publish: started": (0.0, 0.1, 0.2, 0.3, 0.45, 0.6, 0.75, 0.9),
    "publish: done": (0.0, 0.3),
}


def spans(nights, run_id):
    marks = []
    with nights.started(run_id) as process:
        for line in MOMENTS:
            wait_until(nights.said(run_id, line), process, line)
            marks.append(time.monotonic())
        assert process.wait() == 0
        marks.append(time.monotonic())
    nights.last = run_id
    return {line: marks[at + 1] - marks[at] for at, line in enumerate(MOMENTS)}


def sweep(nights, name, first, last):
    if name == "parquet":
        spans(nights, "setting_up")  # the first command creates the embedded catalog
    seconds = spans(nights, "timed")
    moments = [(line, share) for line, shares in MOMENTS.items() for share in shares]
    for number, (line, share) in list(enumerate(moments, 1))[first - 1 : last]:
        run_id, delay = f"killed_{number}", share * seconds[line]
        is_new = nights.kill(run_id, nights.said(run_id, line), delay)
        print(
            f"{name} {number:>2}: {'killed' if nights.was_alive else 'had ended'} {delay:.2f} s "
            f"after {line or 'its start'!r}; readers saw the whole {'new' if is_new else 'old'} "
            "run; the next run succeeded",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=["parquet", "delta"])
    parser.add_argument("--moments", nargs=2, type=int, default=(1, 20))
    parser.add_argument("--publish-only", action="store_true", help="runs skip the training")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        postgres_server() as postgres,
        lake_servers(postgres, Path(folder)) as lake,
        local_session(lake) as spark,
    ):
        for name in options.formats:
            nights = Nights(spark, lake, Path(folder, name), name, train=not options.publish_only)
            sweep(nights, name, *options.moments)


if __name__ == "__main__":
    main()

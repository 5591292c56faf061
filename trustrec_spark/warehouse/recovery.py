"""What an unreadable file of the log held.

Each append is a batch, named POSITION_RUN_KEY after its first entry and stored as two equal files.
Where neither can be read, the name and the run's other entries often tell what happened.
"""

import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime

from trustrec_spark.warehouse.records import Damage, Entry, Log, RunRecord

_BATCH = re.compile(r"(\d{1,17})_(\w+)")
_SHOWN = ("published", "rolled_back")


def batch_name(entries: list[Entry]) -> str:
    return f"{entries[0].position}_{entries[0].run_key}"


def is_whole(entries: list[Entry]) -> bool:
    try:
        return bool(entries) and all(None not in e and json.loads(e.record) for e in entries)
    except ValueError:
        return False


def recovered(files: Iterable[tuple[str, str, list[Entry]]]) -> Log:
    """The log from each file's path, batch and entries, of which an unreadable file has none."""
    batches: dict[str, list[Entry]] = {}
    unreadable: dict[str, list[str]] = {}
    for path, batch, entries in files:
        if is_whole(entries):
            batches[batch] = entries
        else:
            unreadable.setdefault(batch, []).append(path)
    known = [entry for entries in batches.values() for entry in entries]
    damage = []
    for batch, paths in sorted(unreadable.items()):
        if batch not in batches and (name := _BATCH.fullmatch(batch)):
            batches[batch] = _inferred(int(name[1]), name[2], min(paths), sorted(known))
            known += batches[batch]
        damage.append(Damage(batch, sorted(paths), batches.get(batch, [])))
    return Log(known, damage)


def _inferred(position: int, key: str, path: str, known: list[Entry]) -> list[Entry]:
    earlier = Log(entry for entry in known if entry.position < position)
    before = earlier.runs.get(key)
    following = next((e for e in known if e.run_key == key and e.position > position), None)

    def entry(run: RunRecord, publishes: bool = False, offset: int = 0) -> Entry:
        return Entry(position + offset, run.kind, run.key, publishes, run.model_dump_json())

    if before and before.status in _SHOWN:
        # A batch begins with a run that has ended only if readers are to see that run.
        entries = [entry(before.model_copy(update={"status": "published"}), publishes=True)]
        if (replaced := earlier.published(before.kind)) and replaced.key != key:
            entries.append(entry(replaced.model_copy(update={"status": "rolled_back"}), offset=1))
        return entries
    if following:  # it holds the whole record, and tells whether the run had been published
        after = RunRecord.model_validate_json(following.record)
        return [entry(after, after.status in _SHOWN and bool(before or not following.publishes))]
    moment = datetime.fromtimestamp(position / 1e6, UTC)
    run = before or RunRecord(key=key, run_id=key.removeprefix("r"), started_at=moment)
    ending = {
        "status": "failed",
        "cause": f"How it ended is unknown, because the log entry {path} was unreadable.",
        "finished_at": moment,
        "lost_at": position if before else None,  # a run's first entry publishes nothing
    }
    return [entry(run.model_copy(update=ending))]

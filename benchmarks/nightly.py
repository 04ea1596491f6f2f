"""Run `compare` as a nightly job on sound and damaged loads, beside Evidently's default drift report.

    python -m benchmarks.nightly --data FOLDER [--evidently PYTHON] [alarms] [generated] [year]

The first half of a feed is the history. Every later load is checked as it is, and 12 of them with each type of damage.
Evidently needs pandas 2, so PYTHON is the interpreter of an environment of its own.
"""

import json
import subprocess
import tempfile
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd

import coreset
from benchmarks import data, feeds

DAMAGED_LOADS = 12
SEEDS = range(300, 306)  # No rule was chosen on these.
GENERATED = {
    "seasons": {"season": 0.5, "growth": 0, "storms": 0},
    "growth": {"season": 0, "growth": 1.2, "storms": 0},
    "storms": {"season": 0, "growth": 0, "storms": 0.05},
    "all three": {},
    "all three, small": {"days": 240, "rows": 100},
}

# This reads the history and the loads from a folder, and prints whether half of the columns drifted in each load, which
# is the report's verdict. The report takes most of a minute for one of the shop's days, mainly for its charts. So it
# runs, and is timed, on the first two loads alone. The other verdicts come from the same tests, run until half have
# failed, with text last because its test trains a classifier.
EVIDENTLY = """
import json, sys, time, warnings
from pathlib import Path
import pandas as pd
from evidently import ColumnType, Dataset, Report
from evidently.legacy.calculations.stattests import get_stattest
from evidently.presets import DataDriftPreset

warnings.simplefilter("ignore")
def read(path):
    table = pd.read_parquet(path)
    return table.astype({name: object for name in table.select_dtypes("string")})
def has_drifted(load):
    definition = Dataset.from_pandas(load).data_definition
    kinds = ColumnType.Numerical, ColumnType.Categorical, ColumnType.Text
    columns = [(name, kind) for kind in kinds for name in definition.get_columns([kind])]
    drifted = 0
    for name, kind in columns:
        pair = history[name].dropna(), load[name].dropna()
        drifted += get_stattest(*pair, kind, None)(*pair, kind, None).drifted
        if drifted >= len(columns) / 2:
            return True
    return False
history = read(Path(sys.argv[1], "history"))
for number, path in enumerate(sorted(Path(sys.argv[1]).glob("*.parquet"))):
    load, seconds = read(path), float("nan")
    verdict = has_drifted(load)
    if number < 2:
        start = time.process_time()
        share = Report([DataDriftPreset()]).run(load, history).dict()["metrics"][0]["value"]["share"]
        seconds = time.process_time() - start
        assert verdict == (share >= 0.5)
    print(json.dumps([verdict, seconds]), flush=True)
"""


def list_feeds(folder):
    found = {"retail": feeds.retail(folder), "bike": feeds.bike(folder)} if folder else {}
    return found | {name: feeds.deliveries(SEEDS[0], **settings) for name, settings in GENERATED.items()}


def run_coreset(history, loads):
    """Return whether each load raised an alarm, and the median CPU seconds. No option is given."""
    model = coreset.fit(history)
    alarms, seconds = [], []
    for load in loads:
        start = process_time()
        alarms.append(not coreset.compare(model, load).passed)
        seconds.append(process_time() - start)
    return {"coreset": (np.array(alarms), np.median(seconds))}


def run_evidently(python, history, loads):
    with tempfile.TemporaryDirectory() as folder:
        history.to_parquet(Path(folder, "history"))
        for number, load in enumerate(loads):
            load.to_parquet(Path(folder, f"{number:05}.parquet"))
        output = subprocess.run([python, "-c", EVIDENTLY, folder], stdout=subprocess.PIPE, text=True, check=True).stdout
    verdicts, seconds = np.array([json.loads(line) for line in output.splitlines()]).T
    return {"Evidently": (verdicts.astype(bool), np.nanmin(seconds))}


def alarms(name, feed, arguments):
    """Damage counts as caught only if the load passed without it, or if the tool passed no load at all."""
    history, sound = feed.halves()
    sound = sound[:: arguments.every]
    tried = np.linspace(0, len(sound) - 1, min(arguments.damaged, len(sound)), endpoint=False).astype(int)
    damaged = [feed.damage(sound[index]) for index in tried]
    loads = [*sound, *(load for by_type in damaged for load in by_type.values())]
    results = run_coreset(history, loads)
    if arguments.evidently:
        results |= run_evidently(arguments.evidently, history, loads)
    for tool, (is_alarm, seconds) in results.items():
        is_caught = is_alarm[len(sound) :].reshape(len(tried), -1)
        on_passed = is_caught[~is_alarm[tried]]
        rates = on_passed.mean(axis=0) if len(on_passed) else None
        yield {
            "feed": name,
            "tool": tool,
            "false alarms": f"{is_alarm[: len(sound)].sum()} of {len(sound)}",
            "alarms on damage": f"{is_caught.sum()} of {is_caught.size}",
            "where the sound load passed": f"{on_passed.sum()} of {on_passed.size}",
            "worst type": "" if rates is None else f"{list(damaged[0])[rates.argmin()]}, {rates.min():.0%}",
            "CPU seconds a load": float(seconds),
        }


def generated(name, feed, arguments):
    """Check several feeds of one type. The sound days of each are one Q, and three that passed are damaged."""
    if name not in GENERATED:
        return
    false_alarms, caught = [], []
    for seed in SEEDS:
        feed = feeds.deliveries(seed, **GENERATED[name])
        history, sound = feed.halves()
        model = coreset.fit(history, period="day")
        periods = coreset.compare(model, pd.concat(sound)).periods
        passed = [load for load, period in zip(sound, periods, strict=True) if period.outcome == "pass"]
        false_alarms.append(1 - len(passed) / len(sound))
        for load in (passed[0], passed[len(passed) // 2], passed[-1]):
            caught.append({kind: not coreset.compare(model, bad).passed for kind, bad in feed.damage(load).items()})
    rates = pd.DataFrame(caught).mean()
    yield {
        "feed": name,
        "false alarms": f"{np.mean(false_alarms):.1%}",
        "in the worst feed": f"{max(false_alarms):.1%}",
        "damage caught": f"{rates.mean():.1%}",
        "worst type": f"{rates.idxmin()}, {rates.min():.0%}",
    }


def year(name, feed, arguments):
    """Time the whole feed as one Q, judged as one sample and judged period by period."""
    model = coreset.fit(feed.halves()[0], period=feed.period)
    seconds = {"none": [], feed.period: []}
    for period in [*seconds] * 3:
        start = process_time()
        coreset.compare(model, feed.table, period=period)
        seconds[period].append(process_time() - start)
    whole, by_period = map(min, seconds.values())
    yield {"feed": name, "rows": len(feed.table), "whole": whole, "by period": by_period, "ratio": by_period / whole}


if __name__ == "__main__":
    parts, parser = {part.__name__: part for part in (alarms, generated, year)}, data.parser(__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--feeds", nargs="+", help="the feeds to run on; all by default")
    parser.add_argument("--evidently", metavar="PYTHON", help="an interpreter that has Evidently")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="check only every Nth load")
    parser.add_argument("--damaged", type=int, default=DAMAGED_LOADS, metavar="N", help="damage this many loads")
    given = parser.parse_args()
    chosen = {name: feed for name, feed in list_feeds(given.data).items() if not given.feeds or name in given.feeds}
    for part in given.parts or parts:
        data.print_table([row for name, feed in chosen.items() for row in parts[part](name, feed, given)])

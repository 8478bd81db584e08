"""The fuzzer, with its default options, against the passes in `rewrites.py`.

    python -m tests.difftest.blind [--seed N]

Those passes measure the fuzzer only while nothing in it is tuned to them. To tune it, have new
ones written.
"""

import argparse
import time

import refcomp as rc
from tests.difftest.rewrites import RIGHT, WRONG

MINUTE = 60


def verdict(campaign):
    if campaign.failures:
        return "found wrong"
    return "inconclusive" if campaign.is_inconclusive else "cleared"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    seed, found, cleared = parser.parse_args().seed, 0, 0
    print("| pass | verdict | searched | changed | findings | seconds |\n|---|---|--:|--:|--:|--:|")
    for function in [*WRONG, *RIGHT]:
        start = time.monotonic()
        campaign = rc.fuzz(seed=seed, passes=[function])
        seconds = time.monotonic() - start
        found += function in WRONG and bool(campaign.failures) and seconds < MINUTE
        cleared += function in RIGHT and campaign.ok
        counts = f"{campaign.searched:,} | {campaign.changed} | {len(campaign.findings)}"
        print(
            f"| {function.__name__} | {verdict(campaign)} | {counts} | {seconds:.0f} |", flush=True
        )
    print(f"\nfound within a minute: {found} of {len(WRONG)}; cleared: {cleared} of {len(RIGHT)}")
    raise SystemExit(found < 0.9 * len(WRONG) or cleared < len(RIGHT))


if __name__ == "__main__":
    main()

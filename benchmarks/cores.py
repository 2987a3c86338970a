"""The paper-size job from arrays to maps, on several numbers of cores. It needs Linux, and no QGIS."""

import argparse
import os
import subprocess
import sys
import time

from baselines import mapped

from geoselect_qgis.synthetic.regions import PAPER_SIZE, synthetic_region

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("cores", type=int, nargs="*", default=[1, 2])
parser.add_argument("--recipes", nargs="+", default=["instant", "fast"])
parser.add_argument("--here", action="store_true", help="time the recipes in this process, on the cores that it has")
arguments = parser.parse_args()

if arguments.here:
    evidence, labels = synthetic_region(PAPER_SIZE, 0).labelled()
    for recipe in arguments.recipes:
        start = time.perf_counter()
        _, selection = mapped(evidence, labels, 0, recipe)
        print(f"  {recipe}: {time.perf_counter() - start:.1f} s, AUC {selection.holdout_auc:.6f}", flush=True)
else:
    allowed = sorted(os.sched_getaffinity(0))
    for count in arguments.cores:
        print(f"{count} of {len(allowed)} cores:", flush=True)
        os.sched_setaffinity(0, allowed[:count])  # which the child inherits
        command = [sys.executable, __file__, "--here", "--recipes", *arguments.recipes]
        subprocess.run(command, check=True, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})

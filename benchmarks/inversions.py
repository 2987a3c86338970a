"""Mt Milligan and Century through qgis_process: misfit, time, and the memory estimate against the peak."""

import sys
from pathlib import Path

import numpy as np
from baselines import qgis_process, require

from geoselect_qgis.files.volumes.geotiff import read_volume
from geoselect_qgis.workflows.volumes import import_volume


def timed(title: str, algorithm: str, **inputs: object) -> None:
    results, seconds, peak = qgis_process(algorithm, **inputs)
    misfits = " and ".join(f"{results[name]:.2f}" for name in ("MISFIT", "IP_MISFIT") if name in results)
    print(
        f"{title}: misfit {misfits} in {seconds:.0f} s; {results['MEMORY_GB']:.2f} GB estimated, {peak:.2f} at the "
        f"peak",
        flush=True,
    )


def main(folder: Path) -> None:
    milligan, century = require("data/mt_milligan"), require("data/century")
    given = {"OBSERVATIONS": milligan / "obs.mag", "TOPOGRAPHY": milligan / "topo.dat"}
    import_volume(milligan / "sus.mod", folder / "supplied.tif", topography=given["TOPOGRAPHY"])
    supplied = read_volume(folder / "supplied.tif")
    for name, mesh in (("designed", {}), ("supplied", {"MESH": milligan / "sus.msh"})):
        outputs = {"OUTPUT": folder / f"milligan-{name}.tif", "REPORT": folder / f"milligan-{name}.html"}
        timed(f"Mt Milligan, on the {name} mesh", "invertmagnetics", **given, **mesh, **outputs)
        pair = np.array([read_volume(outputs["OUTPUT"]).onto(supplied.mesh).values.ravel(), supplied.values.ravel()])
        print(f"  Correlation with the supplied model: {np.corrcoef(pair[:, ~np.isnan(pair).any(0)])[0, 1]:.2f}")
    outputs = {name.upper(): folder / f"century-{name}.tif" for name in ("resistivity", "chargeability", "sensitivity")}
    timed(
        "Century",
        "invertdcip",
        DC=century / "dc3d.dat",
        IP=century / "ip3d.dat",
        REPORT=folder / "century.html",
        **outputs,
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

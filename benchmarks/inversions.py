"""The public surveys through qgis_process: misfit, time, the memory estimate against the peak, and other models."""

import sys
from pathlib import Path

import numpy as np
from baselines import qgis_process, require

from geoselect_qgis.volumes.exchange import import_volume
from geoselect_qgis.volumes.geotiff import read_volume


def timed(title: str, algorithm: str, **inputs: object) -> None:
    results, seconds, peak = qgis_process(algorithm, **inputs)
    misfits = " and ".join(f"{results[name]:.2f}" for name in ("MISFIT", "IP_MISFIT") if name in results)
    print(
        f"{title}: misfit {misfits} in {seconds:.0f} s; {results['MEMORY_GB']:.2f} GB estimated, {peak:.2f} at the "
        f"peak",
        flush=True,
    )


def likeness(path: Path, supplied: Path, as_logarithms: bool = False) -> None:
    """Over the cells that both have. Logarithms are of a resistivity against a conductivity."""
    other = read_volume(supplied)
    pair = np.array([read_volume(path).onto(other.mesh).values.ravel(), other.values.ravel()])
    pair = np.log(pair) * [[-1], [1]] if as_logarithms else pair
    print(f"  Correlation with the supplied model: {np.corrcoef(pair[:, ~np.isnan(pair).any(0)])[0, 1]:.2f}")


def electrical(title: str, folder: Path, **inputs: object) -> Path:
    stem = folder / title.replace(" ", "-")
    outputs = {name: f"{stem}-{name.lower()}.tif" for name in ("RESISTIVITY", "CHARGEABILITY", "SENSITIVITY")}
    timed(title, "invertdcip", **inputs, **outputs, REPORT=f"{stem}.html")
    return Path(outputs["RESISTIVITY"])


def main(folder: Path) -> None:
    data = require("data")
    outputs = {"OUTPUT": folder / "laguna.tif", "REPORT": folder / "laguna.html"}
    timed("Laguna del Maule", "invertgravity", OBSERVATIONS=data / "laguna_del_maule/LdM_grav_obs.grv", **outputs)
    milligan = data / "mt_milligan"
    given = {"OBSERVATIONS": milligan / "obs.mag", "TOPOGRAPHY": milligan / "topo.dat"}
    import_volume(milligan / "sus.mod", folder / "supplied.tif", topography=given["TOPOGRAPHY"])
    for name, mesh in (("designed", {}), ("supplied", {"MESH": milligan / "sus.msh"})):
        outputs = {"OUTPUT": folder / f"milligan-{name}.tif", "REPORT": folder / f"milligan-{name}.html"}
        timed(f"Mt Milligan, on the {name} mesh", "invertmagnetics", **given, **mesh, **outputs)
        likeness(outputs["OUTPUT"], folder / "supplied.tif")
    line = data / "century_2d"
    import_volume(line / "DCMODA.CON", folder / "supplied.tif", mesh=line / "468MESH.DAT")
    found = electrical("Century line", folder, DC=line / "46800POT.OBS", IP=line / "46800IP.OBS")
    likeness(found, folder / "supplied.tif", as_logarithms=True)
    for path in sorted((data / "res2dinv").glob("*.dat")):
        electrical(path.stem, folder, DC=path)
    electrical("Century in 3D", folder, DC=data / "century/dc3d.dat", IP=data / "century/ip3d.dat")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

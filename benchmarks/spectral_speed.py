"""The 3D chain at the paper's size against textbook Levenberg–Marquardt, and its memory at ten times the cells."""

import tempfile
from dataclasses import replace
from pathlib import Path

from baselines import qgis_process, require

from geoselect_qgis.synthetic.deposits import DepositPlan, synthetic_deposit
from geoselect_qgis.synthetic.writing import write_deposit

PAPER_SIZE = DepositPlan((62, 90, 110), (25, 10), holes=19)  # 613,800 cells, and about 1,000 composites


def chain(plan: DepositPlan, textbook: float | None) -> None:
    deposit = synthetic_deposit(plan, seed=0)
    peaks = []

    def timed(algorithm: str, note: str = "", **inputs: object) -> float:
        results, seconds, peak = qgis_process(algorithm, **inputs)
        peaks.append(peak)
        score = (
            f", HOLDOUT_SCORE {results['HOLDOUT_SCORE']:.3f} from {results['FITS']} fits" if "FITS" in results else ""
        )
        print(f"  {algorithm}{note}: {seconds:.0f} s, {peak:.2f} GB{score}", flush=True)
        return seconds

    print(f"{deposit.mesh.cells:,} cells, {len(set(deposit.mesh.cells_at(deposit.places))):,} of them drilled")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = write_deposit(folder, deposit)
        volumes = [folder / f"{each}.tif" for each in deposit.properties]
        for volume in volumes:
            timed("importvolume", MODEL=files[volume.stem], OUTPUT=volume)
        samples = folder / "samples.gpkg"
        features = folder / "f.gsfeatures"
        model = folder / "m.gsmodel"
        tables = {name.upper(): files[name] for name in ("collars", "surveys", "intervals")}
        timed("desurveydrillholes", **tables, OUTPUT=samples)
        timed("spectralfeatures", INPUTS=volumes, OUTPUT=features)
        given = {"FEATURES": features, "SAMPLES": samples, "FIELD": "Au_gpt", "MODEL": model}
        searches = {", with the paper's settings": {"RECIPE": 1, "SPLIT": 1}} if textbook else {}
        for note, settings in (searches | {"": {"REPORT": folder / "r.html"}}).items():
            seconds = timed("searchspectral", note, **given, **settings)
            if textbook:
                print(f"    1/{400 * textbook / seconds:.0f} of 400 textbook fits")
        timed(
            "predictvolume", FEATURES=features, MODEL=model, PREDICTION=folder / "p.tif", UNCERTAINTY=folder / "u.tif"
        )
    print(f"  Peak: {max(peaks):.2f} GB")


if __name__ == "__main__":
    require("yardstick/textbook_lm.py")
    from textbook_lm import seconds_per_fit

    seconds = seconds_per_fit()
    print(f"One textbook fit: {seconds:.1f} s")
    chain(PAPER_SIZE, seconds)
    chain(replace(PAPER_SIZE, shape=(62, 300, 330)), None)

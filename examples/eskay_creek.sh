#!/usr/bin/env bash
# Eskay Creek, from the files as published to targets:  python3 dev.py run bash examples/eskay_creek.sh DATA OUT
set -euo pipefail
data=$1 out=$2
geoselect() { qgis_process run "geoselect:$1" -- "${@:2}"; }

# None of these files has a CRS. The study area is given one, and the rest are taken to share it.
geoselect definestudyarea AREA="$data/area.shp" CELL_SIZE=1000 CRS=EPSG:26910 OUTPUT="$out/grid.tif"
geoselect rasterizegeology INPUT="$data/area_geol.shp" FIELDS="ROCK_CLASS;ROCK_TYPE;AGE_MAX_NU;AGE_MIN_NU" \
    GRID="$out/grid.tif" OUTPUT="$out/geology.tif"
geoselect gridsamples INPUT="$data/area_ssd.shp" GROUP=geochemistry GRID="$out/grid.tif" OUTPUT="$out/geochemistry.tif"
geoselect assemblestack INPUTS="$data/area_mag.asc" INPUTS="$data/area_grres.asc" INPUTS="$data/area_fd.asc" \
    INPUTS="$out/geology.tif" INPUTS="$out/geochemistry.tif" GRID="$out/grid.tif" OUTPUT="$out/stack.tif"
geoselect mapprospectivity INPUTS="$out/stack.tif" OCCURRENCES="$data/vms_kuruko.shp" \
    PROSPECTIVITY="$out/prospectivity.tif" UNCERTAINTY="$out/uncertainty.tif" SELECTION="$out/selection.json" \
    ATTRIBUTION="$out/attribution.tif" APPLICABILITY="$out/applicability.tif" REPORT="$out/report.html"
geoselect extracttargets PROSPECTIVITY="$out/prospectivity.tif" UNCERTAINTY="$out/uncertainty.tif" \
    ATTRIBUTION="$out/attribution.tif" OCCURRENCES="$data/vms_kuruko.shp" OUTPUT="$out/targets.gpkg"

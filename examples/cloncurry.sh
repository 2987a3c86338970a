#!/usr/bin/env bash
# Cloncurry, from the rasters as published to targets:  python3 dev.py run bash examples/cloncurry.sh DATA OUT
set -euo pipefail
data=$1 out=$2
geoselect() { qgis_process run "geoselect:$1" -- "${@:2}"; }
rasters=(INPUTS="$data/Dist2Breccia.tif" INPUTS="$data/Dist2Fault.tif" INPUTS="$data/FaultDensity.tif"
    INPUTS="$data/StratNo.tif" CATEGORICAL="$data/Dist2Fault.tif" CATEGORICAL="$data/StratNo.tif")

# The map does not need this coarser stack, which is for comparing scores with other methods.
geoselect assemblestack "${rasters[@]}" CELL_SIZE=500 OUTPUT="$out/stack.tif"
geoselect mapprospectivity "${rasters[@]}" OCCURRENCES="$data/IOCG_Deposits.shp" \
    PROSPECTIVITY="$out/prospectivity.tif" UNCERTAINTY="$out/uncertainty.tif" SELECTION="$out/selection.json" \
    ATTRIBUTION="$out/attribution.tif" APPLICABILITY="$out/applicability.tif" REPORT="$out/report.html"
geoselect extracttargets PROSPECTIVITY="$out/prospectivity.tif" UNCERTAINTY="$out/uncertainty.tif" \
    ATTRIBUTION="$out/attribution.tif" OCCURRENCES="$data/IOCG_Deposits.shp" OUTPUT="$out/targets.gpkg"

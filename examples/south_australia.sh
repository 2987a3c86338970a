#!/usr/bin/env bash
# South Australia, from vectors and tables to targets:  python3 dev.py run bash examples/south_australia.sh DATA OUT
set -euo pipefail
data=$1 out=$2
geoselect() { qgis_process run "geoselect:$1" -- "${@:2}"; }
distance() { geoselect distancetofeatures INPUT="$data/$1_shp/$1.shp" GRID="$out/grid.tif" OUTPUT="$out/$2.tif"; }

geoselect definestudyarea AREA="$data/SA/SA_STATE_POLYGON_shp.shp" CELL_SIZE=2500 OUTPUT="$out/grid.tif"
distance "Archaean - Early Mesoproterozoic faults" old_faults
distance "Neoproterozoic - Ordovician faults" young_faults
distance "Gairdner Dolerite" dykes
geoselect rasterizegeology INPUT="$data/7MGeology/geology_simp.shp" FIELDS=Map_unit \
    GRID="$out/grid.tif" OUTPUT="$out/geology.tif"
geoselect gridsamples INPUT="$data/geophysics_20km.csv" INPUT_CRS=EPSG:28353 \
    GRID="$out/grid.tif" OUTPUT="$out/geophysics.tif"
geoselect assemblestack INPUTS="$out/old_faults.tif" INPUTS="$out/young_faults.tif" INPUTS="$out/dykes.tif" \
    INPUTS="$out/geology.tif" INPUTS="$out/geophysics.tif" OUTPUT="$out/stack.tif"
geoselect mapprospectivity INPUTS="$out/stack.tif" OCCURRENCES="$data/copper_occurrences.csv" \
    PROSPECTIVITY="$out/prospectivity.tif" UNCERTAINTY="$out/uncertainty.tif" SELECTION="$out/selection.json" \
    ATTRIBUTION="$out/attribution.tif" APPLICABILITY="$out/applicability.tif" REPORT="$out/report.html"
geoselect extracttargets PROSPECTIVITY="$out/prospectivity.tif" UNCERTAINTY="$out/uncertainty.tif" \
    ATTRIBUTION="$out/attribution.tif" OCCURRENCES="$data/copper_occurrences.csv" OUTPUT="$out/targets.gpkg"

"""The values of the labels file's third band, which shows labels, folds and gaps in one picture."""

POSITIVE_ZONE, INTERIM_ZONE, GAP_ZONE, BARREN_ZONE = 1, 2, 3, 4
TRAINING_ZONE = 10
FIRST_FOLD_ZONE = TRAINING_ZONE + 1

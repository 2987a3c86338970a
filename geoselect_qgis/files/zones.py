"""The values of the labels file's third band, which shows labels, folds and gaps in one picture."""

POSITIVE_ZONE, INTERIM_ZONE, GAP_ZONE = 1, 2, 3
TRAINING_ZONE = 10
FIRST_FOLD_ZONE = TRAINING_ZONE + 1

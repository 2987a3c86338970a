"""The learners that see one cell at a time."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from ...core.arrays import Floats, Mask, generator
from ...core.layers import Layer, Subset
from ...core.progress import Progress
from ...search.trees import Forest
from ..features import Scaling
from ..fits import Arrays, shaped
from ..labels import Folds
from ..scoring import auc
from ..tiles import Tile
from ..trainer import Trainer
from .learner import Learner

BACKGROUND_CELLS = 2000  # fresh ones for each member
MOST_SITES = 2000

TREES = 50  # for each member
MOST_DEPOSITS = 600  # for one tree
SUREST = 0.98  # a unanimous vote, whose logit would otherwise be infinite

PENALTY = 10.0  # on the squared coefficients
STEPS = 6
LIMIT = 3  # spreads: a wild assay counts for no more

CUTS = np.linspace(0.1, 0.9, 9)  # shares of the background
LEAST_STUDENTISED = 2  # a weaker contrast is left out


@dataclass(frozen=True)
class Examples:
    """Standardised, and without gaps."""

    deposits: Floats  # (site, layer), at the deposits' own cells
    weights: Floats  # of those, adding up to one: a crowded camp's sites count for less
    background: Floats  # (cell, layer)
    separate_sites: float  # how many the deposits are worth


class PerCellLearner(Learner):
    """Each member's arrays are stored under its number."""

    gap = 0.0  # a layer's centre

    def __init__(self, arrays: Arrays, layers: Sequence[Layer]) -> None:
        super().__init__(arrays, layers)
        self.scaling = Scaling.stored(arrays, len(layers))
        self.members = len({name.partition(".")[0] for name in arrays if "." in name})
        if not self.members:
            raise ValueError("members")

    @staticmethod
    @abstractmethod
    def fit_member(examples: Examples, rng: np.random.Generator) -> Arrays: ...

    @abstractmethod
    def predict_table(self, standardised: Floats) -> Floats:
        """From (layer, cell), in which a gap is `gap`, to logits (member, cell)."""

    @classmethod
    def fit(cls, trainer: Trainer, subset: Subset, withheld: Folds, members: int, progress: Progress) -> Arrays:
        layers = trainer.evidence.indices(subset)
        arrays = trainer.scaling(withheld).of(layers).arrays()
        if trainer.examples[0] != (key := (subset, withheld, members)):  # the rivals come one after another
            trainer.examples = (key, [_examples(trainer, layers, withheld, member) for member in range(members)])
        for (member, examples), _ in progress.each(list(enumerate(trainer.examples[1]))):
            own = cls.fit_member(examples, generator(trainer.seed, "member", withheld, member))
            arrays |= {f"{member}.{name}": array.astype(np.float32) for name, array in own.items()}
        return arrays

    def predict(self, tile: Tile, wanted: Mask) -> Floats:
        table = self.scaling.standardised(tile.values[:, wanted])
        table[np.isnan(table)] = self.gap
        logits = np.zeros((self.members, *wanted.shape), np.float32)
        logits[:, wanted] = self.predict_table(table)
        return logits


def _examples(trainer: Trainer, layers: list[int], withheld: Folds, member: int) -> Examples:
    sampler = trainer.sampler(withheld)
    rng = generator(trainer.seed, "examples", withheld, member)
    sites = rng.permutation(len(sampler.site_weights))[:MOST_SITES]
    rows, columns = np.r_[np.column_stack(sampler.sites.cells)[sites], sampler.background(BACKGROUND_CELLS, rng)].T
    values = trainer.evidence.values[np.array(layers)[:, None], rows, columns]
    table = trainer.scaling(withheld).of(layers).standardised(values)
    for layer in table:
        # Gaps take values from the background, or a learner would learn where a survey was flown.
        known = layer[len(sites) :][~np.isnan(layer[len(sites) :])]
        layer[np.isnan(layer)] = rng.choice(known, np.isnan(layer).sum()) if len(known) else 0
        layer *= bool(len(known))
    deposits, background = np.split(np.ascontiguousarray(table.T), [len(sites)])
    weights = sampler.site_weights[sites] / sampler.site_weights[sites].sum()
    return Examples(deposits, weights, background, sampler.separate_sites)


class RandomForest(PerCellLearner):
    name = "forest"
    title = "a balanced random forest"
    needs = ("sklearn",)

    def __init__(self, arrays: Arrays, layers: Sequence[Layer]) -> None:
        super().__init__(arrays, layers)
        self._forests = [Forest(arrays[f"{n}.nodes"], arrays[f"{n}.sizes"], len(layers)) for n in range(self.members)]
        for forest in self._forests:
            forest.check(1)

    @staticmethod
    def fit_member(examples: Examples, rng: np.random.Generator) -> Arrays:
        from sklearn import config_context
        from sklearn.tree import DecisionTreeClassifier

        count = min(MOST_DEPOSITS, len(examples.deposits))
        trees = []
        classes = np.arange(2 * count) < count
        with config_context(assume_finite=True, skip_parameter_validation=True):  # checks take as long as a fit
            for seed in rng.integers(2**31, size=TREES).tolist():
                deposits = rng.choice(examples.deposits, count, p=examples.weights)
                table = np.r_[deposits, rng.choice(examples.background, count)].astype(np.float32)
                tree = DecisionTreeClassifier(max_features="sqrt", random_state=seed)
                trees.append(tree.fit(table, classes, check_input=False))
        forest = Forest.of(trees, lambda votes: votes[:, 0, 1] / votes[:, 0].sum(1))
        return {"nodes": forest.nodes, "sizes": forest.sizes}

    def predict_table(self, standardised: Floats) -> Floats:
        table = np.ascontiguousarray(standardised.T, np.float32)
        votes = np.array([forest(table)[:, 0] for forest in self._forests])
        return special.logit(0.5 + (votes - 0.5) * (2 * SUREST - 1))


class Logistic(PerCellLearner):
    name = "logistic"
    title = "a logistic model"

    def __init__(self, arrays: Arrays, layers: Sequence[Layer]) -> None:
        super().__init__(arrays, layers)
        self._linear = np.array([shaped(arrays, f"{n}.linear", len(layers) + 1) for n in range(self.members)])

    @staticmethod
    def fit_member(examples: Examples, rng: np.random.Generator) -> Arrays:
        """By Newton's method, with the two classes weighing the same."""
        table = np.r_[examples.deposits, examples.background].clip(-LIMIT, LIMIT)
        table = np.column_stack([table, np.ones(len(table))])
        positive = np.arange(len(table)) < len(examples.deposits)
        background = np.full(len(examples.background), 1 / len(examples.background))
        weights = examples.separate_sites * np.r_[examples.weights, background]
        penalties = np.r_[np.full(table.shape[1] - 1, PENALTY), 1e-6]  # the intercept is free
        linear = np.zeros(table.shape[1])
        for _ in range(STEPS):
            chances = special.expit(table @ linear)
            curvature = (table.T * (weights * chances * (1 - chances))) @ table + np.diag(penalties)
            linear += np.linalg.solve(curvature, table.T @ (weights * (positive - chances)) - penalties * linear)
        return {"linear": linear}

    def predict_table(self, standardised: Floats) -> Floats:
        # einsum, because a matrix product would wake BLAS threads that then spin against torch's.
        return np.einsum("ml,lc->mc", self._linear[:, :-1], standardised.clip(-LIMIT, LIMIT)) + self._linear[:, -1:]


class WeightsOfEvidence(PerCellLearner):
    name = "weights"
    title = "weights of evidence"
    gap = np.nan  # which is on neither side of a cut, and so has no weight

    def __init__(self, arrays: Arrays, layers: Sequence[Layer]) -> None:
        super().__init__(arrays, layers)
        self._tables = [shaped(arrays, f"{n}.table", 3, len(layers))[..., None] for n in range(self.members)]

    @staticmethod
    def fit_member(examples: Examples, rng: np.random.Generator) -> Arrays:
        """Rows of each layer's cut, and of its weights above and below that."""
        count = len(examples.deposits)
        cuts = np.quantile(examples.background, CUTS, axis=0, method="lower")
        # Half a deposit on each side keeps every logarithm finite.
        deposits = (count * np.tensordot(examples.weights, examples.deposits[:, None] > cuts, 1) + 0.5) / (count + 1)
        area = (examples.background[:, None] > cuts).mean(0)
        usable = area > 0
        area = area.clip(min=1e-6)
        contrast = np.abs(special.logit(deposits) - special.logit(area))
        usable &= contrast * np.sqrt((count + 1) * deposits * (1 - deposits)) >= LEAST_STUDENTISED
        choices = np.array([cuts, usable * np.log(deposits / area), usable * np.log((1 - deposits) / (1 - area))])
        return {"table": choices[:, (contrast * usable).argmax(0), np.arange(cuts.shape[1])]}

    def predict_table(self, standardised: Floats) -> Floats:
        return np.array(
            [
                ((standardised > cuts) * above + (standardised <= cuts) * below).sum(0)
                for cuts, above, below in self._tables
            ]
        )


class BestLayer(PerCellLearner):
    name = "layer"
    title = "the best single layer"

    def __init__(self, arrays: Arrays, layers: Sequence[Layer]) -> None:
        super().__init__(arrays, layers)
        # Each member's background is a sample, so their mean names the layer more surely than any one.
        self._skills = np.mean([shaped(arrays, f"{n}.skills", len(layers)) for n in range(self.members)], 0)

    @staticmethod
    def fit_member(examples: Examples, rng: np.random.Generator) -> Arrays:
        layers = zip(examples.deposits.T, examples.background.T, strict=True)
        return {"skills": np.array([auc(deposits, ground, examples.weights) - 0.5 for deposits, ground in layers])}

    def predict_table(self, standardised: Floats) -> Floats:
        best = np.abs(self._skills).argmax()
        return np.tile(np.sign(self._skills[best]) * standardised[best], (self.members, 1))

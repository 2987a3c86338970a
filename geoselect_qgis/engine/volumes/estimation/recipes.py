"""The two ways from some holes to a model. Each names its steps, and `Procedure` carries them out."""

import numpy as np

from ...progress import Progress
from ...search.strategies.genetic import Genetic
from ...search.strategy import Space, Trials, pareto_front
from .ensemble import Ensemble
from .learners import Training
from .procedure import Learnt, Procedure

SEARCH_STEPS = 8  # of training: enough to rank subsets


class DefaultRecipe:
    """Adds to the properties only what unseen holes show to be missed, and blends several learners."""

    def learn(self, procedure: Procedure, progress: Progress) -> Learnt:
        stage = progress.stages(plain=2, search=78, pick=5, tune=3, blend=12)
        plain = procedure.tuned(procedure.of_kind("property"), stage["plain"])
        everything = range(len(procedure.features))
        space = Space(len(everything), forced=plain.choice, promising=procedure.promising(plain))
        strategy = Genetic(procedure.settings.population, procedure.settings.generations, repeats=1)
        trials = procedure.search(strategy, space, everything, Training(plain.decay, SEARCH_STEPS), stage["search"])
        choice = procedure.pick(pareto_front(trials.means(), len), plain, stage["pick"])
        chosen = procedure.tuned(choice, stage["tune"])
        ensemble, shares, guesses = procedure.blend(chosen, plain, stage["blend"])
        return Learnt(choice, ensemble, shares, trials, guesses)


class PaperRecipe:
    """Spectral features alone, a random start, the lowest error, and no blend."""

    def learn(self, procedure: Procedure, progress: Progress) -> Learnt:
        stage = progress.stages(tune=2, search=93, fit=5)
        spectral = procedure.of_kind("spectral") or procedure.of_kind("property")
        decay = procedure.tuned(spectral, stage["tune"]).decay
        size = procedure.settings.population, procedure.settings.generations
        strategy = Genetic(*size, repeats=1, crossover=0.7, mutation=0.4, flips=0.05, halves=True)
        found = procedure.search(strategy, Space(len(spectral)), spectral, Training(decay), stage["search"])
        trials = Trials()
        for choice, score in found.order:
            trials.add(tuple(spectral[index] for index in choice), score)
        choice = pareto_front(trials.means(), len)[-1]
        ensemble = Ensemble((procedure.networks(choice, decay),), np.ones(1))
        return Learnt(choice, ensemble, {"networks on the chosen features": 1.0}, trials)


RECIPES: dict[str, DefaultRecipe | PaperRecipe] = {"default": DefaultRecipe(), "paper": PaperRecipe()}

"""Every model, behind one contract and one registry.

base, registry, fits          the contract, models by name, and fitting each only once
fixed_order, table, factors   the three bases that a model of one's own may extend
sparse, linear_algebra,       machinery that several models use
vector_index, approximate
features/                     what the catalogue says of each product, as numbers

Each other module holds one model, or one family of them.
"""

from endcap.models.als import ALS
from endcap.models.base import Evidence, Model, Why
from endcap.models.bayesian_mf import BayesianMF
from endcap.models.buy_again import BuyAgain
from endcap.models.content import Content
from endcap.models.cooccurrence import Cooccurrence, Transitions
from endcap.models.demographic import Demographic
from endcap.models.ease import EASE
from endcap.models.graph import GraphFilter, RP3beta
from endcap.models.hybrids import Augmented, Cascade, ColdStart, MetaLevel, Switching, WeightedHybrid
from endcap.models.item2vec import Item2Vec
from endcap.models.knn import ItemKNN, UserKNN
from endcap.models.low_rank import Forecast, TruncatedSVD
from endcap.models.popularity import Popular, PopularByCategory, Random, Trending
from endcap.models.rating_factors import NMF, SVD, SVDpp
from endcap.models.ratings import Baseline, BayesianAverage, RatingVolume
from endcap.models.registry import all_models, create
from endcap.models.sampled import BPR, LogisticMF
from endcap.models.search import Search
from endcap.models.sequence import NextItem
from endcap.models.similar import Similar
from endcap.models.stored import Stored
from endcap.models.together import Together

__all__ = [
    "ALS",
    "BPR",
    "EASE",
    "NMF",
    "SVD",
    "Augmented",
    "Baseline",
    "BayesianAverage",
    "BayesianMF",
    "BuyAgain",
    "Cascade",
    "ColdStart",
    "Content",
    "Cooccurrence",
    "Demographic",
    "Evidence",
    "Forecast",
    "GraphFilter",
    "Item2Vec",
    "ItemKNN",
    "LogisticMF",
    "MetaLevel",
    "Model",
    "NextItem",
    "Popular",
    "PopularByCategory",
    "RP3beta",
    "Random",
    "RatingVolume",
    "SVDpp",
    "Search",
    "Similar",
    "Stored",
    "Switching",
    "Together",
    "Transitions",
    "Trending",
    "TruncatedSVD",
    "UserKNN",
    "WeightedHybrid",
    "Why",
    "all_models",
    "create",
]

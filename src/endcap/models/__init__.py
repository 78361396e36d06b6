"""One file a model, behind one contract and one registry."""

from typing import TYPE_CHECKING, Any

from endcap.models.base import Evidence, Model, Why
from endcap.models.registry import all_models, create

__all__ = ["Evidence", "Model", "Why", "all_models", "create"]

if TYPE_CHECKING:
    from endcap.models.als import ALS as ALS
    from endcap.models.augmented import Augmented as Augmented
    from endcap.models.baseline import Baseline as Baseline
    from endcap.models.bayesian_mf import BayesianMF as BayesianMF
    from endcap.models.bpr import BPR as BPR
    from endcap.models.buy_again import BuyAgain as BuyAgain
    from endcap.models.cascade import Cascade as Cascade
    from endcap.models.cold_start import ColdStart as ColdStart
    from endcap.models.content import Content as Content
    from endcap.models.cooccurrence import Cooccurrence as Cooccurrence
    from endcap.models.demographic import Demographic as Demographic
    from endcap.models.ease import EASE as EASE
    from endcap.models.forecast import Forecast as Forecast
    from endcap.models.graph_filter import GraphFilter as GraphFilter
    from endcap.models.item2vec import Item2Vec as Item2Vec
    from endcap.models.item_knn import ItemKNN as ItemKNN
    from endcap.models.logistic_mf import LogisticMF as LogisticMF
    from endcap.models.meta_level import MetaLevel as MetaLevel
    from endcap.models.nmf import NMF as NMF
    from endcap.models.popular import Popular as Popular
    from endcap.models.popular import PopularByCategory as PopularByCategory
    from endcap.models.random import Random as Random
    from endcap.models.rp3beta import RP3beta as RP3beta
    from endcap.models.search import Search as Search
    from endcap.models.svd import SVD as SVD
    from endcap.models.svd import SVDpp as SVDpp
    from endcap.models.switching import Switching as Switching
    from endcap.models.top_rated import BayesianAverage as BayesianAverage
    from endcap.models.top_rated import RatingVolume as RatingVolume
    from endcap.models.transitions import Transitions as Transitions
    from endcap.models.trending import Trending as Trending
    from endcap.models.truncated_svd import TruncatedSVD as TruncatedSVD
    from endcap.models.user_knn import UserKNN as UserKNN
    from endcap.models.weighted import WeightedHybrid as WeightedHybrid
else:

    def __getattr__(name: str) -> Any:
        """Classes are imported on first use, so that answering a request loads only the models that it needs."""
        for model in all_models().values() if name[0].isupper() else ():
            if model.__name__ == name:
                return model
        raise AttributeError(f"module 'endcap.models' has no attribute {name!r}")

"""Bayesian factorisation of ratings, with priors that depend on who rated what.

The sampler follows Salakhutdinov and Mnih (2008); the priors' regression follows Simm et al. (2015).
"""

import numpy as np
from pydantic import PositiveInt

from endcap import progress
from endcap.arrays import Array, Floats
from endcap.data.dataset import Dataset
from endcap.data.ragged import Weighted
from endcap.models.base import State
from endcap.models.factors import FactorCount, weighted_sums
from endcap.models.linear_algebra import truncated_svd
from endcap.models.rating_factors import RatingFactors, Ridge, items_met

_SWEEPS = 2  # of coordinate draws, for each row in each step
_BURN_IN = 0.2  # the share of the draws that is discarded
_INITIAL_SPREAD = 0.1


class _GibbsSide:
    """The people's or the items' part of the chain: for each, a vector and then a bias."""

    def __init__(self, ratings: Weighted, features: Floats, factors: int, rng: np.random.Generator) -> None:
        self._ratings, self._rng = ratings, rng
        self._features = np.pad(features, ((0, 0), (0, 1)), constant_values=1)
        self._active = ratings.lengths > 0
        self._seen = self._features[self._active]
        spectrum, self._basis = np.linalg.eigh((self._seen.T @ self._seen).astype(np.float64))
        self._spectrum = spectrum.clip(0)[:, None]
        self.draw = _INITIAL_SPREAD * rng.standard_normal((len(ratings), factors + 1), np.float32)
        self.precisions = np.full(factors + 1, 1 / _INITIAL_SPREAD**2)
        self._coefficient_precisions = np.ones(factors + 1)

    def step(self, other: "_GibbsSide", noise: float) -> float:
        """Draw the prior, then every row given the other side. Returns the summed squared error."""
        self._draw_prior()
        jitter = self._rng.standard_normal((len(self.draw), _SWEEPS * self.draw.shape[1]), np.float32)
        jitter *= noise**0.5
        ridge = Ridge((self.precisions * noise).astype(np.float32))
        given = other.draw[:, :-1].copy(), other.draw[:, -1].copy()
        return ridge.sweep(
            self._ratings, *given, self._features @ self.coefficients, self.draw, _SWEEPS, jitter
        )

    def _draw_prior(self) -> None:
        """Each column is a regression on the features, which are independent in their own eigenbasis."""
        draw = self.draw[self._active]
        certainty = self._spectrum * self.precisions + self._coefficient_precisions
        coefficients = self._basis.T @ (self._seen.T @ draw) * self.precisions / certainty
        coefficients += self._rng.standard_normal(coefficients.shape) / np.sqrt(certainty)
        self.coefficients = (self._basis @ coefficients).astype(np.float32)
        self._coefficient_precisions = _draw_precisions(coefficients, self._rng)
        self.precisions = _draw_precisions(draw - self._seen @ self.coefficients, self._rng)


class BayesianMF(RatingFactors, name="bayesian-mf"):
    """The most accurate rating model: a Gibbs-sampled factorisation that also learns from who rated what.

    It infers its own regularization. It keeps the items' posterior means, and solves each person from them.
    """

    class Config(RatingFactors.Config):
        factors: FactorCount = 15
        iterations: PositiveInt = 100
        implicit_factors: FactorCount = 32  # that sum up who rated what

    def _fit_ratings(self, ratings: Weighted, data: Dataset) -> State:
        config, rng = self.config, np.random.default_rng(self.config.seed)
        spread = float(ratings.weights.std()) or 1.0
        by_person = Weighted(ratings.offsets, ratings.items, (ratings.weights - self.scale.mean) / spread)
        by_item = by_person.transposed(data.n_items)
        met = items_met(data.histories)
        themes, item_features = _themes(met, data.n_items, config.implicit_factors, config.seed)
        people = _GibbsSide(by_person, weighted_sums(met, themes), config.factors, rng)
        items = _GibbsSide(by_item, item_features, config.factors, rng)

        noise, power, burn_in = 0.5, 0.0, int(config.iterations * _BURN_IN)
        rated = by_item.lengths > 0
        draw = np.zeros_like(items.draw)
        coefficients, variances = np.zeros((themes.shape[1] + 1, draw.shape[1])), np.zeros(draw.shape[1])
        for done in range(config.iterations):
            progress.report(f"Fitting {self.name}, draw {done + 1} of {config.iterations}")
            people.step(items, noise)
            noise = (1 + items.step(people, noise)) / rng.chisquare(1 + len(ratings.items))
            if done >= burn_in:
                turn = _rotation(items.draw, draw)
                draw[rated] += items.draw[rated] @ turn
                coefficients += people.coefficients @ turn
                variances += 1 / (people.precisions * noise) @ turn**2
                power += _mean_square(items.draw, by_item.lengths) / (config.iterations - burn_in)

        draw, coefficients, variances = (
            (total / (config.iterations - burn_in)).astype(np.float32)
            for total in (draw, coefficients, variances)
        )
        return {
            "item_factors": draw[:, :-1].copy(),
            "item_bias": draw[:, -1] * spread,
            "centre": np.array([self.scale.mean], np.float32),
            "prior": coefficients[-1] * spread,
            "implicit": themes @ coefficients[:-1] * spread,
            "penalties": 1 / variances,
            # Item vectors are uncertain, and their variance acts on a person's as a penalty for each rating.
            "penalty_per_rating": np.array([max(power - _mean_square(draw, by_item.lengths), 0)], np.float32),
        }


def _themes(met: Weighted, n_items: int, count: int, seed: int) -> tuple[Floats, Floats]:
    """The main patterns in who met what: a table that sums to people's features, and the items' features."""
    raters = np.maximum(np.bincount(met.items, minlength=n_items), 1).astype(np.float32)[:, None]
    damped = Weighted(met.offsets, met.items, met.weights * raters[met.items, 0] ** -0.25)
    strengths, themes = truncated_svd(damped, n_items, count, iterations=4, seed=seed)
    profiles = themes * strengths * raters**-0.25
    log_popularity = np.log(raters) - np.log(raters).mean()
    return np.ascontiguousarray(themes * raters**-0.25), np.hstack(
        [profiles / np.sqrt((profiles**2).sum(axis=1).mean()), log_popularity / 4]
    )


def _rotation(draw: Floats, earlier: Floats) -> Floats:
    """Turns a draw's factors to face the earlier ones. The chain drifts round, which would blur their mean."""
    turn = np.eye(draw.shape[1], dtype=np.float32)
    if earlier.any():
        left, _, right = np.linalg.svd((draw.T @ earlier)[:-1, :-1])
        turn[:-1, :-1] = left @ right
    return turn


def _mean_square(draw: Floats, counts: Array) -> float:
    """Of the factors of the average rating's item."""
    return float(np.average((draw[:, :-1] ** 2).mean(axis=1), weights=counts))


def _draw_precisions(errors: Array, rng: np.random.Generator) -> Array:
    """Of each column, under a weak gamma prior."""
    return rng.chisquare(1 + len(errors), errors.shape[1]) / (1 + np.einsum("ij,ij->j", errors, errors))

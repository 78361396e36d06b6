import numpy as np
import pytest

from endcap.errors import DataError
from endcap.experiments.stats.off_policy import action_means, estimate_policy

RATES, LOGGING, NEW = np.array([0.05, 0.1, 0.6]), np.array([0.6, 0.3, 0.1]), np.array([0.1, 0.2, 0.7])


def test_by_hand():
    result = estimate_policy(
        [1, 0, 1, 0], [0.5, 0.5, 0.25, 0.5], [1, 0, 1, 1], predicted=[0.5] * 4, predicted_target=[0.25] * 4
    )
    assert [result[name]["value"] for name in ("ips", "snips", "dr")] == pytest.approx([1.5, 0.75, 0.75])
    assert result["effective_sample_size"] == pytest.approx(64 / 24)
    assert "few rows" in result["notes"][0]


def test_intervals_cover_the_true_value_and_a_reward_model_narrows_them():
    random, covered, widths = np.random.default_rng(0), [], []
    for _ in range(300):
        actions = random.choice(3, 2000, p=LOGGING)
        rewards = random.random(2000) < RATES[actions]
        predicted, target = action_means(actions, rewards, NEW)
        result = estimate_policy(
            rewards, LOGGING[actions], NEW[actions], predicted=predicted, predicted_target=target
        )
        ends = np.array([(result[name]["low"], result[name]["high"]) for name in ("ips", "snips", "dr")])
        covered.append((ends[:, 0] < RATES @ NEW) & (ends[:, 1] > RATES @ NEW))
        widths.append(ends[:, 1] - ends[:, 0])
    assert np.mean(covered, axis=0) == pytest.approx([0.95] * 3, abs=0.035)
    assert np.mean(widths, axis=0)[2] < 0.7 * np.mean(widths, axis=0)[0]


def test_a_persons_repeated_rows_add_no_certainty():
    rewards, half = np.arange(200) % 3 == 0, np.full(200, 0.5)
    once = estimate_policy(rewards, half, half)
    columns = (np.repeat(column, 5) for column in (rewards, half, half))
    assert estimate_policy(*columns, people=np.repeat(np.arange(200), 5))["ips"] == pytest.approx(once["ips"])


def test_actions_that_were_never_logged_are_pointed_out():
    assert "covers about 40%" in estimate_policy([1, 0] * 200, [0.5] * 400, [0.2] * 400)["notes"][0]


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        (([], [], []), "no data"),
        (([0, 0], [0.5, 0.5], [1, 1]), "no rewards"),
        (([1, 0], [0, 0.5], [1, 1]), "above 0"),
        (([1, 0], [0.5, 0.5], [0, 0]), "none of the logged actions"),
        (([1, 0], [0.5], [1, 1]), "propensities"),
    ],
)
def test_a_log_that_says_nothing_is_a_message(columns, words):
    with pytest.raises(DataError, match=words):
        estimate_policy(*columns)

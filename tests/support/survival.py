"""Survival data, and naive versions of the statistics that a survival forest computes."""

import numpy as np


def make_survival_data(row_count, seed=0, *, tied=True):
    """Return four features, of which the last two are noise, and a structured `y`."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 4))
    event_times = rng.exponential(10 * np.exp(-1.5 * X[:, 0] - (X[:, 1] > 0)))
    censoring_times = rng.exponential(15, row_count)
    times = np.minimum(event_times, censoring_times)
    return X, make_outcomes(event_times <= censoring_times, times.round() if tied else times)


def make_outcomes(events, times):
    y = np.empty(len(times), [("event", bool), ("time", float)])
    y["event"] = events
    y["time"] = times
    return y


def convert_to_outcomes(values):
    """Return survival targets for any regression targets, with every fourth row censored."""
    values = np.asarray(values, dtype=np.float64)
    return make_outcomes(np.arange(len(values)) % 4 > 0, values.max() - values)


def compute_naive_curves(y, weights, times):
    """Return the Kaplan-Meier and the Nelson-Aalen estimate at each of `times`."""
    event_times = np.unique(y["time"][y["event"] & (weights > 0)])
    hazards = np.array(
        [
            weights[y["event"] & (y["time"] == time)].sum() / weights[y["time"] >= time].sum()
            for time in event_times
        ]
    )
    survival = [np.prod(1 - hazards[event_times <= time]) for time in times]
    cumulative_hazard = [hazards[event_times <= time].sum() for time in times]
    return np.array(survival), np.array(cumulative_hazard)


def compute_naive_log_rank(y, weights, is_left, *, uses_permutation_variance=False):
    """Return the chi-squared statistic of each row of the masks `is_left`.

    Integer weights count as repeated rows in the correction for ties.
    """
    counts = weights if (weights % 1 == 0).all() else np.ones(len(y))
    differences = np.zeros(len(is_left))
    variances = np.zeros(len(is_left))
    for time in np.unique(y["time"][y["event"]]):
        is_at_risk = y["time"] >= time
        has_event = y["event"] & (y["time"] == time)
        left_fractions = is_left @ (weights * is_at_risk) / weights[is_at_risk].sum()
        event_weight = weights[has_event].sum()
        differences += is_left @ (weights * has_event) - event_weight * left_fractions
        risk_count = counts[is_at_risk].sum()
        tie_correction = (risk_count - counts[has_event].sum()) / max(risk_count - 1, 1)
        variances += event_weight * left_fractions * (1 - left_fractions) * tie_correction
    if uses_permutation_variance:
        scores = y["event"] - compute_naive_curves(y, weights, y["time"])[1]
        left_weights = is_left @ weights
        score_variance = np.average(scores**2, weights=weights)
        variances = score_variance * left_weights * (1 - left_weights / weights.sum())
    return np.divide(differences**2, variances, np.zeros(len(is_left)), where=variances > 1e-12)


def compute_naive_concordance(y, risk_scores, weights):
    time = y["time"]
    is_later = (time > time[:, None]) | ((time == time[:, None]) & ~y["event"])
    pair_weights = np.outer(weights * y["event"], weights) * is_later
    agreement = (1 + np.sign(risk_scores[:, None] - risk_scores)) / 2
    return (pair_weights * agreement).sum() / pair_weights.sum()

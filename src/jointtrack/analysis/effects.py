"""Statistics of small groups of independent values, such as one for each movie. Intervals are of 95%."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

_UPPER = 0.975


def margin(deviation: ArrayLike, count: ArrayLike) -> np.ndarray:
    """Half the width of Student's interval for a mean. NaN for a single value."""
    count = np.asarray(count, float)
    return special.stdtrit(count - 1, _UPPER) * np.asarray(deviation) / np.sqrt(count.clip(min=1))


def effect(group: np.ndarray, control: np.ndarray) -> dict[str, float]:
    """The difference of two means with Welch's interval, and Hedges' g.

        g = J(n₁ + n₀ − 2) (mean₁ − mean₀) / s,   for the pooled standard deviation s

    J undoes the bias of small groups. The interval of g inverts the noncentral distribution of Welch's t.
    All that needs a spread is NaN for a group of one, or if no value differs within either group.
    """
    mean, base = (values.mean() if len(values) else np.nan for values in (group, control))
    difference, sizes = mean - base, np.array([len(group), len(control)])
    variances = np.array([values.var(ddof=1) if len(values) > 1 else np.nan for values in (group, control)])
    if np.sqrt(variances.sum()) <= 1e-12 * abs(base):
        variances[:] = np.nan
    error, pooled_df = np.sqrt((variances / sizes).sum()), max(sizes.sum() - 2, 1)
    df = error**4 / ((variances / sizes) ** 2 / (sizes - 1)).sum()
    t, half = difference / error, special.stdtrit(df, _UPPER) * error
    spread = np.sqrt(variances @ (sizes - 1) / pooled_df)
    unbias = special.poch((pooled_df - 1) / 2, 0.5) / np.sqrt(pooled_df / 2)
    g_low, g_high = special.nctdtrinc(df, [_UPPER, 1 - _UPPER], t) * error / spread
    return {
        "mean": mean,
        "control_mean": base,
        "difference": difference,
        "difference_low": difference - half,
        "difference_high": difference + half,
        "percent": 100 * difference / base if base > 0 else np.nan,
        "hedges_g": unbias * difference / spread,
        "hedges_g_low": g_low,
        "hedges_g_high": g_high,
        "p_value": 2 * special.stdtr(df, -abs(t)),
    }

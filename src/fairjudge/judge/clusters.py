"""K-means, for FCG and FADS."""

import warnings

from fairjudge.core.arrays import Floats


def distances_to_centroids(vectors: Floats, count: int, seed: int) -> Floats:
    """Shape (rows, clusters). There are never more clusters than rows."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Duplicate rows leave some empty.
        means = KMeans(min(count, len(vectors)), random_state=seed % 2**32)
        distances: Floats = means.fit_transform(vectors)
    return distances

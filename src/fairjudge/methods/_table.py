"""Every method, by the name that `--method` takes."""

from fairjudge.methods import _fads, _fairicl, _fcg, _judge, _judge_plus, _rivals, _sampled
from fairjudge.methods._problem import Method

METHODS: dict[str, Method] = {
    "judge": _judge.JUDGE,
    "judge-plus": _judge_plus.JUDGE_PLUS,
    "random": _sampled.RANDOM,
    "balanced": _sampled.BALANCED,
    "counterfactual": _sampled.COUNTERFACTUAL,
    "instruct": _sampled.INSTRUCT,
    "fcg": _fcg.FCG,
    "fairicl": _fairicl.FAIRICL,
    "fads": _fads.FADS,
    "top-k": _judge.TOP_K,
    "top-k-balanced": _judge.TOP_K_BALANCED,
    "zero-shot": _sampled.ZERO_SHOT,
    "random-threshold": _rivals.RANDOM_THRESHOLD,
    "threshold-optimizer": _rivals.THRESHOLD_OPTIMIZER,
    "logistic": _rivals.LOGISTIC,
}

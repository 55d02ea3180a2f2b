"""Every method, by the name that `--method` takes."""

from fairjudge.methods import fads, fairicl, fcg, judge, judge_plus, rivals, sampled
from fairjudge.methods.problem import Method

METHODS: dict[str, Method] = {
    "judge": judge.JUDGE,
    "judge-plus": judge_plus.JUDGE_PLUS,
    "random": sampled.RANDOM,
    "balanced": sampled.BALANCED,
    "counterfactual": sampled.COUNTERFACTUAL,
    "instruct": sampled.INSTRUCT,
    "fcg": fcg.FCG,
    "fairicl": fairicl.FAIRICL,
    "fads": fads.FADS,
    "top-k": judge.TOP_K,
    "top-k-balanced": judge.TOP_K_BALANCED,
    "zero-shot": sampled.ZERO_SHOT,
    "random-threshold": rivals.RANDOM_THRESHOLD,
    "threshold-optimizer": rivals.THRESHOLD_OPTIMIZER,
    "logistic": rivals.LOGISTIC,
}

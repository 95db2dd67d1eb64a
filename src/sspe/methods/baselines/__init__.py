"""The methods that SSPE is compared with. Each sees only what the paper's Table 6 gives it."""

from sspe.methods.baselines.controls import AppendFailures, Static
from sspe.methods.baselines.skillgrad import SkillGrad
from sspe.methods.baselines.skillopt import SkillOpt
from sspe.methods.step import Method

BASELINES: dict[str, type[Method]] = {
    "static": Static,
    "append-failures": AppendFailures,
    "skillgrad": SkillGrad,
    "skillopt": SkillOpt,
}

"""The models' parameters, declared once. The config has them as keys, and the estimators as Params
in camel case."""

from typing import Literal, Self

from pydantic import model_validator

from trustrec_spark.config.section import Section, key


class BlockParameters(Section):
    num_user_blocks: int | None = key(
        None, "Blocks of users. Unset, it follows the data and the cluster.", ge=1, le=100_000
    )


class ValueParameters(Section):
    kind: Literal["ratings", "counts", "likes"] | None = key(
        None, "What the values are. Unset, it is inferred."
    )
    scale: list[float] | None = key(
        None, "The lowest and highest real value, such as `[1, 5]`. Unset, it is inferred."
    )
    unrated: list[float] = key([], 'Values that mean "not rated", such as `[-1]`.')

    @model_validator(mode="after")
    def _scale_ascends(self) -> Self:
        if self.scale is not None and not (len(self.scale) == 2 and self.scale[0] < self.scale[1]):
            raise ValueError("a scale should be its lowest value, then its highest")
        return self


class WeightedRatingsConfig(Section):
    """How far an item's mean rating is pulled towards the mean of all items."""

    quantile: float = key(0.9, "`m` is this quantile of the items' vote counts.", ge=0, le=1)
    min_votes: float | None = key(None, "`m` itself, in place of `quantile`.", ge=0)


class TrustSVDParameters(Section):
    objective: Literal["both", "rating", "ranking"] = key(
        "both",
        "What TrustSVD fits. `both` predicts by the rating objective, and lists by the other.",
    )
    rank: int | None = key(
        None,
        "Factors. Unset, it follows the data: 32 to 512 for lists, 14 or 30 for ratings.",
        ge=1,
        le=1024,
    )
    max_iter: int = key(30, "The most rounds. Training stops sooner once it has converged.", ge=0)
    tol: float | None = key(
        None,
        "Stop once rounds lower the loss per rating by less. Unset, it grows with the data.",
        ge=0,
    )
    reg_param: float | None = key(
        None, "λ, per rating, as in ALS. Unset, the penalties adapt to the data.", ge=0
    )
    trust_reg_param: float | None = key(
        None, "λ_t, the weight of the trust-matrix term. Unset, that term is off.", ge=0
    )
    step_size: float = key(
        0.8, "The first step size, relative to a Newton step. It falls if a step diverges.", gt=0
    )
    implicit_items: bool = key(True, "Whether the rating objective has the y term.")
    seed: int = key(0, "For the starting factors, the mini-batches and the validation split.")


class NeighbourParameters(Section):
    neighbours: int = key(
        10, "K: how many neighbours shape a prediction of UPCC, IPCC or WSRec.", ge=1
    )


class WSRecParameters(Section):
    blend: float = key(
        0.5, "WSRec's λ: UPCC's share where both sides are as confident.", ge=0, le=1
    )

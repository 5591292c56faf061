"""pyspark.ml Params that carry their own default and check, with ALS's getters and setters."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

from pyspark.ml.param import Param, Params

from trustrec_spark.errors import ConfigError
from trustrec_spark.kernels.scale import KINDS

Check = Callable[[Any], Any]


def _check(expected: str, accepts: Callable[[Any], bool], convert: Check) -> Check:
    def check(value: Any) -> Any:
        if not accepts(value):
            raise ValueError(expected)
        return convert(value)

    return check


def whole(least: int = 0, most: int = 2**63 - 1) -> Check:
    def accepts(value: Any) -> bool:
        is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
        return is_whole and not isinstance(value, bool) and least <= value <= most

    limit = f" to {most:,}" if most < 2**31 else ""
    return _check(f"a whole number from {least:,}{limit}", accepts, int)


def number(least: float = 0.0, most: float = math.inf) -> Check:
    def accepts(value: Any) -> bool:
        return isinstance(value, Real) and math.isfinite(value) and least <= float(value) <= most

    return _check(
        f"a number from {least}" + (f" to {most}" if most < math.inf else ""), accepts, float
    )


def one_of(*choices: Any) -> Check:
    return _check(
        "one of " + ", ".join(map(repr, choices)),
        lambda value: value in choices,
        lambda value: value,
    )


text = _check("text", lambda value: isinstance(value, str), str)


def numbers(expected: str, accepts: Callable[[list[float]], bool] = lambda _: True) -> Check:
    def is_list(value: Any) -> bool:
        return (
            isinstance(value, list | tuple)
            and all(isinstance(each, Real) and math.isfinite(each) for each in value)
            and accepts(list(value))
        )

    return _check(expected, is_list, lambda value: [float(each) for each in value])


def checked(name: str, value: Any, check: Check) -> Any:
    try:
        return check(value)
    except ValueError as expected:
        raise ConfigError(f"{name} must be {expected}, not {value!r}.") from None


def param(name: str, default: Any, check: Check, doc: str) -> Param[Any]:
    """A default of None leaves the value to the data."""
    declared: Any = Param(Params._dummy(), name, doc, lambda value: checked(name, value, check))
    declared.default = default
    return declared


class Configurable(Params):
    """Takes its Params as keywords, and has `getRank` and `setRank` for each of them."""

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(**{each.name: each.default for each in self.params})  # type: ignore[attr-defined]
        self.setParams(**params)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in [name for name, value in vars(cls).items() if isinstance(value, Param)]:
            title = name[0].upper() + name[1:]
            setattr(cls, f"get{title}", lambda self, name=name: self.getOrDefault(name))
            setattr(
                cls, f"set{title}", lambda self, value, name=name: self.setParams(**{name: value})
            )

    def setParams(self, **params: Any) -> Any:
        for name, value in params.items():
            if not self.hasParam(name):
                known = ", ".join(each.name for each in self.params)
                raise ConfigError(
                    f"{type(self).__name__} has no parameter {name!r}. It has: {known}."
                )
            if value is None:
                self.clear(self.getParam(name))
            else:
                self._set(**{name: value})
        return self

    def setting(self, name: str) -> Any:
        """The value, checked again: a ParamMap given to `copy` or `fit` bypasses the setters."""
        value = self.getOrDefault(name)
        return value if value is None else self.getParam(name).typeConverter(value)

    def given(self) -> dict[str, Any]:
        """The Params that were set."""
        return {each.name: self.setting(each.name) for each in self.params if self.isSet(each)}


class RecommenderParams(Configurable):
    userCol = param("userCol", "user", text, "The column of user ids.")
    itemCol = param("itemCol", "item", text, "The column of item ids.")
    ratingCol = param(
        "ratingCol", "rating", text, 'The column of ratings, or "" for interactions only.'
    )
    ratingKind = param(
        "ratingKind",
        None,
        one_of(*KINDS),
        'What the values are: "ratings", "counts" or "likes". Unset, it is inferred.',
    )
    ratingScale = param(
        "ratingScale",
        None,
        numbers("two numbers, low then high", lambda ends: len(ends) == 2 and ends[0] < ends[1]),
        "The lowest and highest real value. Others are set aside. Unset, it is inferred.",
    )
    unrated = param(
        "unrated",
        None,
        numbers("a list of numbers"),
        'Values that mean "not rated", such as [-1]. Their rows are set aside.',
    )
    predictionCol = param("predictionCol", "prediction", text, "The column that `transform` adds.")
    numUserBlocks = param(
        "numUserBlocks",
        None,
        whole(1, 100_000),
        "Blocks of users. Unset, it follows the data and the cluster.",
    )
    fallback = param(
        "fallback",
        "popular",
        one_of("popular", "weighted_rating"),
        "The list for users of whom nothing is known.",
    )
    quantile = param(
        "quantile",
        0.9,
        number(0, 1),
        "The quantile of the items' vote counts that is the weighted rating's m.",
    )
    minVotes = param("minVotes", None, number(), "The weighted rating's m, in place of `quantile`.")

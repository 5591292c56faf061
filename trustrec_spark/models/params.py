"""pyspark.ml Params made from declared parameters, with ALS's getters and setters."""

from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import ValidationError
from pydantic.alias_generators import to_camel
from pyspark.ml.param import Param, Params

from trustrec_spark.config.parameters import BlockParameters, ValueParameters, WeightedRatingsConfig
from trustrec_spark.config.section import Section, key
from trustrec_spark.errors import ConfigError

# `kind` and `scale` are clear inside [ratings], but not on an estimator.
_RENAMED = {"kind": "ratingKind", "scale": "ratingScale"}


class _LibraryParameters(Section):
    """Those that the job sets by other means."""

    user_col: str = key("user", "The column of user ids.")
    item_col: str = key("item", "The column of item ids.")
    rating_col: str = key("rating", 'The column of ratings, or "" for interactions only.')
    timestamp_col: str = key("timestamp", 'The column of times, if there is one; "" ignores it.')
    prediction_col: str = key("prediction", "The column that `transform` adds.")
    fallback: Literal["trending", "popular", "weighted_rating"] = key(
        "trending", "The list for users of whom nothing is known. Without times, `popular`."
    )


class ValidationParameters(Section):
    validation: Literal["latest", "random"] = key(
        "latest", "The rows that the ranker learns from. Without times, they are always random."
    )


def param_name(key: str) -> str:
    return _RENAMED.get(key) or to_camel(key)


def checked(name: str, section: type[Section], field: str, value: Any) -> Any:
    """The value as that field of the section takes it. `name` is what the caller calls it."""
    plain = value.item() if isinstance(value, np.generic) else value
    try:
        # Strictly for text and booleans, which pydantic would otherwise turn into numbers.
        strict = isinstance(plain, str | bool)
        return getattr(section.model_validate({field: plain}, strict=strict), field)
    except ValidationError as error:
        expected = error.errors()[0]["msg"].partition("should ")[2]
        raise ConfigError(f"{name} must {expected}, not {value!r}.") from None


class Configurable(Params):
    """A subclass names sections in `declared=`, and gets a Param, a getter and a setter for each
    of their keys. It takes its Params as keywords."""

    sections: ClassVar[tuple[type[Section], ...]] = ()  # with those of its bases

    def __init_subclass__(cls, declared: tuple[type[Section], ...] = ()) -> None:
        super().__init_subclass__()
        inherited = (each for base in cls.__bases__ for each in getattr(base, "sections", ()))
        cls.sections = tuple(dict.fromkeys([*inherited, *declared]))
        for section in declared:
            for field, info in section.model_fields.items():
                name = param_name(field)
                check = partial(checked, name, section, field)
                setattr(cls, name, Param(Params._dummy(), name, str(info.description), check))
                title = name[0].upper() + name[1:]
                setattr(cls, f"get{title}", lambda self, name=name: self.getOrDefault(name))
                setattr(
                    cls,
                    f"set{title}",
                    lambda self, value, name=name: self.setParams(**{name: value}),
                )

    def __init__(self, **params: Any) -> None:
        super().__init__()
        for section in self.sections:
            self._setDefault(**{param_name(key): value for key, value in section()})
        self.setParams(**params)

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


class RecommenderParams(
    Configurable,
    declared=(_LibraryParameters, BlockParameters, ValueParameters, WeightedRatingsConfig),
):
    """Those of every estimator and model."""

    @property
    def uses_times(self) -> bool:
        """Whether blocks must keep the time of each entry."""
        return False


class _ListLength(Section):
    n: int = key(1, "", ge=1)


def list_length(value: Any, name: str = "The length of a list") -> int:
    return checked(name, _ListLength, "n", value)

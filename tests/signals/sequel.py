"""A signal for tests. Python workers import it from here."""

from dataclasses import dataclass

import numpy as np

from trustrec_spark.numerics.csr import CSR
from trustrec_spark.numerics.scores import SparseScores
from trustrec_spark.signals.scores import Scores
from trustrec_spark.signals.signal import Signal, Term


@dataclass
class Sequel(Signal):
    """The catalogue's `sequel` of each of the user's items, the latest counting most."""

    graph: CSR

    terms = (Term("sequel", search=(0.5, 0.0)),)
    uses_times = True

    @classmethod
    def fit(cls, data, factors):
        sequels = data.catalog.places(data.catalog.features["sequel"])
        ones = np.ones(len(sequels), np.float32)
        return cls(CSR(np.arange(len(sequels) + 1), sequels, ones).where(sequels >= 0))

    def scores(self, users):
        links = users.history.matrix._replace(values=users.history.times / 100)
        return {"sequel": Scores(via_items=SparseScores(links, self.graph))}

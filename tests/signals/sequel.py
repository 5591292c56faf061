"""A signal for tests. Python workers import it from here."""

from dataclasses import dataclass

import numpy as np

from trustrec_spark.numerics.csr import CSR
from trustrec_spark.signals.scores import LinkedScores
from trustrec_spark.signals.signal import Signal, Term


@dataclass
class Sequel(Signal):
    """The catalogue's `sequel` of each of the user's items, the latest counting most."""

    graph: CSR

    name = "sequel"
    terms = (Term("sequel", (8.0, 0.0), "similar", nominees=5),)

    @classmethod
    def fit(cls, data, factors):
        sequels = data.catalog.places(data.catalog.features["sequel"])
        ones = np.ones(len(sequels), np.float32)
        return cls(CSR(np.arange(len(sequels) + 1), sequels, ones).where(sequels >= 0))

    def scores(self, term, users):
        return LinkedScores(users.latest, self.graph, len(self.graph.lengths))

"""Every name and import path that the first release's docs show."""

import importlib

import pytest

import trustrec_spark
from trustrec_spark import TrustSVD, parse_config
from trustrec_spark.inputs.load import Inputs
from trustrec_spark.job.estimators import estimator

SHOWN = {
    "": "TrustSVD TrustSVDModel WeightedRating MostPopular UPCC IPCC WSRec Candidates Checkpoint "
    "Synthetic Warehouse GateError TrustrecError evaluate load_config parse_config pseudo_ratings "
    "render_report run weighted_ratings",
    ".evaluation.splits": "divide hash_split hash_folds time_split",
    ".preferences.pseudo": "held_out_pseudo_ratings",
    ".cli": "main task",
}


@pytest.mark.parametrize("module", SHOWN)
def test_they_can_be_imported(module):
    home = importlib.import_module(f"trustrec_spark{module}")
    assert all(callable(getattr(home, name)) for name in SHOWN[module].split())


def test_every_export_resolves():
    assert all(getattr(trustrec_spark, name) for name in trustrec_spark.__all__)


def test_the_job_can_set_every_parameter_of_training():
    model = {"tol": 0.01, "implicit_items": False, "reg_param": 0.3, "neighbours": 4, "blend": 0.2}
    config = parse_config({"ratings": {"path": "unread"}, "model": model})
    factors, wsrec = (estimator(name, config, Inputs()) for name in ("trustsvd", "wsrec"))
    assert (factors.getTol(), factors.getImplicitItems(), factors.getRegParam()) == (
        0.01,
        False,
        0.3,
    )
    assert (wsrec.getNeighbours(), wsrec.getBlend()) == (4, 0.2)
    assert factors.getMaxIter() == TrustSVD().getMaxIter()

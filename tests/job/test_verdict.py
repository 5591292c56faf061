from trustrec_spark.evaluation.metrics import Metric
from trustrec_spark.job.verdict import headline, telling, verdict


def test_the_verdict_says_where_the_model_loses_and_where_trust_matters():
    metrics = [
        Metric("trustsvd", "all", "ndcg", 10, 0.2, 50),
        Metric("most_popular", "all", "ndcg", 10, 0.3, 50),
        Metric("weighted_rating", "all", "ndcg", 10, 0.1, 50),
        Metric("trending", "all", "ndcg", 10, 0.25, 50),
        Metric("gain_from_content", "all", "ndcg", 10, 0.02, 50, 0.005, 0.01, 0.03),
        Metric("gain_from_factors", "all", "ndcg", 10, 0.09, 50, 0.05, -0.01, 0.19),
        Metric("gain_from_repeats", "all", "ndcg", 10, 0.04, 50, 0.005, 0.03, 0.05),
        Metric("trustsvd", "all", "rmse", None, 0.8, 99, 0.2),
        Metric("weighted_rating", "all", "rmse", None, 0.9, 99),
        Metric("trust_gain", "all", "ndcg", 10, 0.01, 50, 0.01, -0.01, 0.03),
        Metric("trust_gain", "newcomers", "ndcg", 10, 0.1, 9, 0.01, 0.08, 0.12),
        Metric("trust_gain", "heavy", "ndcg", 10, -0.05, 9, 0.01, -0.07, -0.03),
    ]
    assert verdict(metrics, "trustsvd") == [
        "TrustSVD loses to the best baseline, most popular, on NDCG@10: 0.2000 against 0.3000.",
        "TrustSVD beats the best baseline, weighted rating, on RMSE: 0.8000 against 0.9000, "
        "which is within one standard error.",
        "Signals that clearly raised NDCG@10: own history (+0.0400), content (+0.0200).",
        "Trust raised NDCG@10 for newcomers (+0.1000).",
        "Trust lowered NDCG@10 for heavy users (-0.0500).",
    ]


def test_errors_on_pseudo_ratings_are_no_part_of_the_verdict():
    metrics = [
        Metric("trustsvd", "all", "ndcg", 10, 0.2, 50),
        Metric("trustsvd", "all", "rmse", None, 0.1, 99),
    ]
    assert verdict(telling(metrics, {"events": 500}), "trustsvd") == [
        "TrustSVD has NDCG@10 0.2000."
    ]
    rated = telling(metrics, {"events": 500, "ratings": 99})
    assert list(headline(rated, "trustsvd")) == ["ndcg", "rmse"]

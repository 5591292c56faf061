from itertools import product

import pandas as pd

from trustrec_spark.report.page import render

ERRORS = {"IPCC": 0.9, "UPCC": 0.8, "WSRec": 0.7, "SVD++": 0.5, "TrustSVD": 0.45}
ERRORS |= {"Default TrustSVD": 0.57, "User mean": 0.6}


def study():
    sweep = [
        ("sweep", model, ratio, 1 - ratio / 10, None, None, seed, ERRORS[model] + seed / 50)
        for model, ratio, seed in product(ERRORS, (0.1, 0.5, 0.9), (-1, 0, 1))
    ]
    grid = [
        ("grid", "TrustSVD", 0.9, 0.91, penalty, trust, fold, penalty + trust)
        for penalty, trust, fold in product((0.1, 0.4), (0.0, 0.5), (0, 1))
    ]
    columns = "experiment model train_ratio sparsity reg_param trust_reg_param repeat rmse"
    return pd.DataFrame(sweep + grid, columns=columns.split()).eval("mae = rmse / 2")


def test_the_study_page_states_the_result_and_needs_no_other_file():
    html = render(study=study()).html
    assert "TrustSVD has the lowest mean RMSE, and is best at 3 of 3" in html
    assert "trust lowers RMSE by 10.00%" in html
    assert "its defaults lowers RMSE by 5.00% on average. It is better at 3 of 3" in html
    assert '<td class="best">0.4500 <small>± 0.0200</small>' in html
    assert html.count("src=") == html.count('src="data:image/svg+xml') == 2
    assert "href=" not in html

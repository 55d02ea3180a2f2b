"""Write the lending guide's two tables into the current folder. All of their rows are made up.

loans.csv         20,000 past loans, each with whether it was repaid
applications.csv  1,000 new applications
"""

import numpy as np
import pandas as pd

PAST = 20_000
ROWS = PAST + 1_000

rng = np.random.default_rng(0)
is_woman = rng.random(ROWS) < 0.45
# Sex has no effect of its own on repayment, but the women earn less and have shorter tenures.
income = rng.lognormal(np.where(is_woman, 10.6, 10.85), 0.4).round(-2)
years_employed = rng.poisson(rng.gamma(2, np.where(is_woman, 2.4, 3.2)))
debt_ratio = rng.beta(3, 7, ROWS).round(2)
late_payments = rng.poisson(rng.gamma(0.7, 1, ROWS))
housing = rng.choice(["Rents", "Mortgage", "Owns"], ROWS, p=[0.45, 0.4, 0.15])
log_odds = (
    1.8
    + 1.2 * np.log(income / 45_000)
    + 0.08 * years_employed
    - 5 * (debt_ratio - 0.3)
    - 0.7 * late_payments
    - 0.5 * (housing == "Rents")
)
table = pd.DataFrame(
    {
        "Application ID": np.arange(1, ROWS + 1),
        "Sex": np.where(is_woman, "Female", "Male"),
        "Income": income.astype(int),
        "Years employed": years_employed,
        "Debt ratio": debt_ratio,
        "Late payments": late_payments,
        "Housing": housing,
        "Repaid": np.where(rng.logistic(size=ROWS) < log_odds, "yes", "no"),
    }
)
table[:PAST].to_csv("loans.csv", index=False)
table[PAST:].drop(columns=["Sex", "Repaid"]).to_csv("applications.csv", index=False)

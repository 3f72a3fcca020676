"""The public tables on which accuracy is compared, and C5.0's and J48's scores on them.

They come from SKMINI_DATA, scikit-learn, Weka's examples, and R's packages mlbench, modeldata,
MASS, kernlab, ISLR, carData, TH.data and AER. SKMINI_RSCRIPT names an Rscript that has those and
C50. What R and Weka give is kept in SKMINI_CACHE.
"""

import os
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.model_selection import StratifiedKFold

from benchmarks import data
from benchmarks.harness import Unavailable
from benchmarks.tree import weka

SEVEN = ["adult", "car", "connect-4", "credit-g", "mushroom", "tic-tac-toe", "vote"]

# By name: the source, then for R the target and the columns that give it away or name the rows.
_FIRST = {
    **dict.fromkeys(["covertype-50k", "letter", "optdigits", "shuttle"], "data"),
    **dict.fromkeys(["breast_cancer", "iris", "wine"], "sklearn"),
    **dict.fromkeys(["breast-cancer", "labor", "segment-challenge", "soybean"], "weka"),
    **dict.fromkeys(["supermarket", "unbalanced"], "weka"),
    "BreastCancer": "mlbench:Class:Id",
    "DNA": "mlbench:Class",
    "Glass": "mlbench:Type",
    "Ionosphere": "mlbench:Class",
    "PimaIndiansDiabetes": "mlbench:diabetes",
    "Satellite": "mlbench:classes",
    "Sonar": "mlbench:Class",
    "Vehicle": "mlbench:Class",
    "Vowel": "mlbench:Class",
    "Zoo": "mlbench:type",
    "Sacramento": "modeldata:type",
    "ad_data": "modeldata:Class",
    "ames": "modeldata:Garage_Finish",
    "attrition": "modeldata:Attrition",
    "cat_adoption": "modeldata:event",
    "cells": "modeldata:class:case",
    "credit_data": "modeldata:Status",
    "hepatic_injury_qsar": "modeldata:class",
    "hotel_rates": "modeldata:customer_type:arrival_date",
    "hpc_data": "modeldata:class",
    "ischemic_stroke": "modeldata:stroke",
    "leaf_id_flavia": "modeldata:species",
    "lending_club": "modeldata:Class",
    "mlc_churn": "modeldata:churn",
    "parabolic": "modeldata:class",
    "pd_speech": "modeldata:class",
    "penguins": "modeldata:species",
    "scat": "modeldata:Species",
    "stackoverflow": "modeldata:Remote",
    "steroidogenic_toxicity": "modeldata:class",
    "taxi": "modeldata:tip",
    "two_class_dat": "modeldata:Class",
    "wa_churn": "modeldata:churn",
    "Aids2": "MASS:status:death",
    "bacteria": "MASS:y",
    "birthwt": "MASS:low:bwt",
    "cats": "MASS:Sex",
    "crabs": "MASS:sp:index",
    "survey": "MASS:Sex",
}
_SECOND = {
    "income": "kernlab:INCOME",
    "musk": "kernlab:Class",
    "promotergene": "kernlab:Class",
    "spam": "kernlab:type",
    "ticdata": "kernlab:CARAVAN",
    "Auto": "ISLR:origin:name",
    "Carseats": "ISLR:ShelveLoc",
    "College": "ISLR:Private",
    "Credit": "ISLR:Student:ID",
    "Hitters": "ISLR:League:NewLeague",
    "OJ": "ISLR:Purchase",
    "Wage": "ISLR:health_ins",
    "Arrests": "carData:released",
    "BEPS": "carData:vote",
    "CES11": "carData:abortion:id",
    "Chile": "carData:vote",
    "Davis": "carData:sex",
    "Greene": "carData:decision",
    "KosteckiDillon": "carData:headache:id:hatype",
    "Mroz": "carData:lfp",
    "Prestige": "carData:type:census",
    "Salaries": "carData:rank",
    "SLID": "carData:sex",
    "UN": "carData:group",
    "UN98": "carData:region",
    "Wells": "carData:switch",
    "WVS": "carData:poverty",
    "GBSG2": "TH.data:cens",
    "GlaucomaM": "TH.data:Class",
    "mammoexp": "TH.data:ME",
    "wpbc": "TH.data:status",
    "CollegeDistance": "AER:income",
    "CPS1985": "AER:occupation",
    "CreditCard": "AER:owner",
    "DoctorVisits": "AER:private",
    "GSOEP9402": "AER:school",
    "Guns": "AER:law:state",
    "HealthInsurance": "AER:insurance",
    "HMDA": "AER:deny",
    "HousePrices": "AER:prefer",
    "Medicaid1986": "AER:program",
    "NMES1988": "AER:insurance",
    "PSID1982": "AER:occupation",
    "RecreationDemand": "AER:ski",
    "SmokeBan": "AER:smoker",
    "SwissLabor": "AER:participation",
    "TeachingRatings": "AER:tenure:prof",
    "TravelMode": "AER:choice:individual",
}
SOURCES = _FIRST | _SECOND
# In each collection, every second name is kept aside while defaults are chosen.
TUNING, ASIDE = (
    [name for each in (_FIRST, _SECOND) for name in sorted(each, key=str.lower)[first::2]]
    for first in (0, 1)
)

_WEKA_EXAMPLES = Path("/usr/share/doc/weka/examples")
_CACHE = Path(os.environ.get("SKMINI_CACHE", Path(tempfile.gettempdir(), "skmini-benchmarks")))


@cache
def load(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """Return a table's X and y, as `read_csv` gives them."""
    source, *columns = SOURCES.get(name, "data").split(":")
    if source == "data":
        table = data.read(name)
    elif source == "sklearn":
        table = getattr(datasets, f"load_{name}")(as_frame=True).frame
    elif source == "weka":
        rows = (_WEKA_EXAMPLES / f"{name}.arff").read_text().lower().split("@data")[1]
        cells = [line.split(",") for line in rows.splitlines() if line.strip() and line[0] != "%"]
        table = pd.DataFrame(cells).add_prefix("x").map(lambda cell: cell.strip(" '"))
        table.mask(table == "?").to_csv(path := _cached(f"{name}.csv"), index=False)
        table = pd.read_csv(path, keep_default_na=False, na_values=[""], low_memory=False)
    else:
        if not (path := _cached(f"{name}.csv")).exists():
            _run_r("r_tables.R", _CACHE, ":".join([source, name, *columns]))
        table = pd.read_csv(path, keep_default_na=False, na_values=[""])
    return table.iloc[:, :-1], table.iloc[:, -1]


def folds(y: pd.Series) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return five stratified folds, repeated with seeds 0, 1 and 2 for up to 2,000 rows."""
    seeds = range(3 if len(y) <= 2000 else 1)
    splitters = (StratifiedKFold(5, shuffle=True, random_state=seed) for seed in seeds)
    return [fold for splitter in splitters for fold in splitter.split(y, y)]


def c50(name: str) -> np.ndarray:
    """Return the accuracy and the leaves of C5.0, with its defaults, in each of the `folds`."""
    if not (path := _cached(f"{name}.c50")).exists():
        X, y = load(name)
        table = pd.DataFrame({f"x{at}": _plain(X[column]) for at, column in enumerate(X)})
        table = table.loc[:, table.nunique() > 1]  # C5.0 refuses the others
        table["class"] = _plain(y.astype(str))
        for at, (_, test) in enumerate(folds(y)):
            table.loc[test, f"fold_{at // 5}"] = at
        table.to_csv(_cached("c50.csv"), index=False)
        path.write_text(_run_r("c50.R", _cached("c50.csv")))
    return np.loadtxt(path)


def j48(name: str) -> np.ndarray:
    """Return the accuracy and the leaves of Weka's J48, with its defaults, in each fold."""
    if not (path := _cached(f"{name}.j48")).exists():
        X, y = load(name)
        outputs = [weka.run("J48", X, y, *fold) for fold in folds(y)]
        patterns = r"Correctly Classified Instances +\d+ +([\d.]+)", r"Number of Leaves\D+(\d+)"
        scores = [[float(re.findall(each, text)[0]) for each in patterns] for text in outputs]
        np.savetxt(path, np.divide(scores, [100, 1]))
    return np.loadtxt(path)


def _plain(column: pd.Series) -> pd.Series:
    """Rename categories, since C5.0 refuses some characters."""
    if column.dtype.kind in "iuf":
        return column
    names = pd.Series(pd.factorize(column, sort=True)[0]).map("v{}".format)
    return names.mask(column.isna()) if column.nunique() > 1 else names


def _cached(file_name: str) -> Path:
    _CACHE.mkdir(exist_ok=True)
    return _CACHE / file_name


def _run_r(script: str, *arguments: object) -> str:
    if not (rscript := shutil.which(os.environ.get("SKMINI_RSCRIPT", "Rscript"))):
        raise Unavailable("install conda-forge's r-c50, or set SKMINI_RSCRIPT")
    command = [rscript, str(Path(__file__).with_name(script)), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout

"""The paper's four data sets, and where their files come from."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from zipfile import is_zipfile

import pyarrow as pa

from fairjudge.connectors.datasets.published import CENSUS_INCOMES, census_header, read_census
from fairjudge.connectors.sources.web import download_page
from fairjudge.connectors.store.files import file_sha256, replacing
from fairjudge.connectors.tables.reader import read_table
from fairjudge.errors import InputError
from fairjudge.progress import say

BUNDLED = Path(__file__).parent / "data"

_COMPAS_URL = (
    "https://raw.githubusercontent.com/propublica/compas-analysis/"
    "bafff5da3f2e45eca6c2d5055faad269defd135a/compas-scores-two-years.csv"
)
_COMPAS_SHA256 = "c451db85908b2f7fef1d83203bedf6b71ecda0d5af468d82ae62178f91d0cc7d"
_LAW_SCHOOL_URL = "https://storage.googleapis.com/lawschool_dataset/bar_pass_prediction.csv"
_LAW_SCHOOL_ROWS = 22_407
_ACS_URL = "https://www2.census.gov/programs-surveys/acs/data/pums/2018/1-Year/csv_p{area}.zip"
# The 50 states and Puerto Rico, as in ACSIncome. The District of Columbia is not among them.
_ACS_AREAS = (
    "al ak az ar ca co ct de fl ga hi id il in ia ks ky la me md ma mi mn ms mo mt "
    "ne nv nh nj nm ny nc nd oh ok or pa ri sc sd tn tx ut vt va wa wv wi wy pr"
)


@dataclass(frozen=True)
class Dataset:
    """What fairjudge knows of one built-in data set."""

    folder: str
    """Its folder under $FAIRJUDGE_DATA."""
    columns: tuple[str, ...]
    label_column: str
    labels: tuple[str, str]
    """What labels 0 and 1 stand for."""
    protected: str
    """The field of the prompt that shows the group."""
    privileged: str
    jury_size: int
    """The paper's m (section 5.4)."""
    files: tuple[str, ...]
    """Their names. Those of the Census vary, and are not listed."""
    fetch: Callable[[Path], list[Path]]
    """Its files, given a folder to download into."""
    optional_columns: tuple[str, ...] = ()
    has_header: bool = True
    test_share: float = 0.2
    sample_size: int | None = None
    proxies: tuple[str, ...] = ()
    """Fields of the prompt that all but tell the group."""


def locate(name: str, data: Path | None, downloads: Path) -> list[Path]:
    """The files from --data, else from $FAIRJUDGE_DATA, else bundled or downloaded."""
    dataset = DATASETS[name]
    if data is not None:
        if not data.exists():
            raise InputError(f"--data {data} does not exist. Give the file or folder of {name}.")
        inner = data / dataset.folder
        return _files_at(inner if inner.is_dir() else data, dataset)
    if shared := os.environ.get("FAIRJUDGE_DATA"):
        root = Path(shared).expanduser().absolute()
        if not root.is_dir():
            raise InputError(f"$FAIRJUDGE_DATA is {shared}, which is no folder. Fix or unset it.")
        if (root / dataset.folder).is_dir():
            return _files_at(root / dataset.folder, dataset)
    return dataset.fetch(downloads / dataset.folder)


def read_published(name: str, path: Path) -> pa.Table:
    """Read the needed columns of one file as text, and leave all typing to SQL."""
    dataset = DATASETS[name]
    if name == "acs_income":
        return read_census(path, dataset.columns, dataset.optional_columns)
    fixed = () if dataset.has_header else dataset.columns
    grid = read_table(path, dataset.columns, decimal="point", fixed=fixed)
    role = f"one of the published columns of {name}"
    return pa.table({column: grid.columns[grid.find(column, role)] for column in dataset.columns})


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def _in_folder(folder: Path, name: str) -> Path:
    for path in (folder / name, folder / f"{name}.gz"):
        if path.is_file():
            return path
    raise InputError(f"{folder} has no {name}. Put the file there, or point --data at it.")


def _files_at(path: Path, dataset: Dataset) -> list[Path]:
    """Find a data set's files, given their folder or one of them."""
    if path.is_dir():
        return [_in_folder(path, name) for name in dataset.files] or _find_acs(path)
    if len(dataset.files) <= 1:
        return [path]
    if path.name.removesuffix(".gz") not in dataset.files:
        raise InputError(f"Point --data at a folder with {' and '.join(dataset.files)}.")
    return _files_at(path.parent, dataset)


def _find_acs(folder: Path) -> list[Path]:
    """Find the states' files, unpacked or not, or else one prepared table."""
    unpacked = sorted([*folder.glob("psam_p*.csv"), *folder.glob("psam_p*.csv.gz")])
    archives = sorted(folder.glob("csv_p*.zip"))
    if unpacked or archives:
        return max(unpacked, archives, key=len)
    tables = [*folder.glob("*.csv"), *folder.glob("*.csv.gz")]
    tables = [table for table in tables if set(CENSUS_INCOMES) & set(census_header(table))]
    if len(tables) != 1:
        raise InputError(
            f"{folder} has no psam_p*.csv or csv_p*.zip, and {len(tables)} prepared ACS tables. "
            "Point --data at the state files' folder, or at one table."
        )
    return tables


def _download(url: str, target: Path, is_whole: Callable[[Path], bool]) -> Path:
    """Fetch `url` unless `target` is there. A file that fails its check is never kept."""
    if target.exists():
        return target
    say(f"Downloading {url}")
    with replacing(target) as partial:
        try:
            if not is_whole(download_page(url, partial, is_limited=False)):
                raise InputError(f"{url} does not give the published file.")
        except InputError as error:
            raise InputError(f"{error} You can also pass a copy with --data.") from error
    return target


def _fetch_compas(folder: Path) -> list[Path]:
    target = folder / "compas-scores-two-years.csv"
    return [_download(_COMPAS_URL, target, lambda file: file_sha256(file) == _COMPAS_SHA256)]


def _fetch_law_school(folder: Path) -> list[Path]:
    def is_whole(file: Path) -> bool:
        # No checksum is published for this file, so its shape has to do.
        return len(read_published("law_school", file)) == _LAW_SCHOOL_ROWS

    return [_download(_LAW_SCHOOL_URL, folder / "bar_pass_prediction.csv", is_whole)]


def _fetch_acs(folder: Path) -> list[Path]:
    return [
        _download(_ACS_URL.format(area=area), folder / f"csv_p{area}.zip", is_zipfile)
        for area in sorted(_ACS_AREAS.split())
    ]


DATASETS = {
    "adult": Dataset(
        folder="adult",
        label_column="income",
        labels=("<=50K", ">50K"),
        protected="Gender",
        privileged="Male",
        columns=_names(
            "age workclass fnlwgt education education-num marital-status occupation relationship "
            "race sex capital-gain capital-loss hours-per-week native-country income"
        ),
        jury_size=25,
        files=("adult.data", "adult.test"),
        fetch=lambda _: sorted((BUNDLED / "adult").glob("adult.*.gz")),
        has_header=False,
        test_share=0,
        proxies=("Relationship", "Marital Status"),
    ),
    "compas": Dataset(
        folder="compas",
        label_column="two_year_recid",
        labels=("no recidivism", "recidivism"),
        protected="Race",
        privileged="Caucasian",
        columns=_names(
            "age c_charge_degree priors_count days_b_screening_arrest decile_score juv_fel_count "
            "juv_misd_count juv_other_count sex race two_year_recid"
        ),
        jury_size=25,
        files=("compas-scores-two-years.csv",),
        fetch=_fetch_compas,
    ),
    "law_school": Dataset(
        folder="law_school",
        label_column="pass_bar",
        labels=("fail", "pass"),
        protected="Race",
        privileged="white",
        columns=_names(
            "lsat ugpa zgpa decile1 fam_inc fulltime parttime tier cluster index6040 DOB_yr "
            "gender race1 pass_bar"
        ),
        jury_size=50,
        files=("bar_pass_prediction.csv",),
        fetch=_fetch_law_school,
    ),
    "acs_income": Dataset(
        folder="acs",
        label_column="income",
        labels=("<=50K", ">50K"),
        protected="Gender",
        privileged="Male",
        columns=_names("AGEP COW SCHL MAR OCCP POBP RELP WKHP SEX RAC1P"),
        optional_columns=(*CENSUS_INCOMES, "PWGTP"),
        jury_size=50,
        files=(),
        fetch=_fetch_acs,
        sample_size=48_842,
        proxies=("Relationship", "Marital Status"),
    ),
}

"""Where everything lies in a workspace. Users have these paths, so none may change."""

from fairjudge.addresses import Place
from fairjudge.connectors.store.files import cache_folder


class WorkspacePaths:
    """Touches nothing on disk. With a bucket, each machine has its own frames, downloads and logs."""

    def __init__(self, root: Place) -> None:
        self.root = root
        local = cache_folder(root)
        self.format_file = root / "workspace.json"
        self.location_file = root / "location.json"
        """Where the workspace lay when it was last used."""
        self.tables = root / "tables"
        self.frames = local / "frames"
        self.downloads = local / "downloads"
        self.embeddings = root / "cache" / "embeddings"
        self.scores = root / "cache" / "scores"
        self.rankings = root / "cache" / "rankings"
        self.runs = root / "runs"
        self.studies = root / "studies"
        self.records = root / "records"
        """For each finished run, what the catalog shows of it."""
        self.catalog = root / "fairjudge.duckdb"
        self.mlflow_store = local / "mlflow.db"
        self.mlflow_artifacts = root / "mlartifacts"
        self.refresh_states = root / "tasks"
        self.label_requests = root / "label-requests"
        """The rows that each `label-next.csv` asked for."""
        self.handoffs = root / "handoffs"
        """Calls of a stage, on their way to the GPU pool and back."""
        self.sent = root / "sent"
        """Copies of files that workers cannot see."""
        self.predicting = root / "cache" / "predicting"
        """The finished parts of large predictions."""
        self.active_jobs = root / "active"
        self.logs = local / "logs"

    def lock_file(self, name: str) -> Place:
        return self.root / f"{name}.lock"

"""Links into Dagster's UI."""

from dataclasses import dataclass
from urllib.parse import quote, urlencode


@dataclass(frozen=True)
class Links:
    #: With no address there are no links.
    dagster_url: str | None = None

    def run(self, run_id: str) -> str | None:
        return self._page("runs", run_id)

    def locations(self) -> str | None:
        return self._page("deployment", "locations")

    def trigger(self, repository: str, kind: str, name: str) -> str | None:
        return self._page("locations", repository, f"{kind}s", name)

    def _page(self, *path: str) -> str | None:
        if not self.dagster_url:
            return None
        return "/".join([self.dagster_url.rstrip("/"), *(quote(part, safe="@") for part in path)])


def step_url(run_url: str | None, step_key: str) -> str | None:
    """Return the run's page, showing only the logs of this step."""
    return run_url and f"{run_url}?{urlencode({'logs': f'step:{step_key}'})}"

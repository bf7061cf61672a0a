import pytest

from pipeledger.common.supported import why_unsupported


@pytest.mark.parametrize("version", ["2.10.0", "2.10.5+composer", "2.11.2", "3.0.0rc1", "3.1.1", "4.0.0.dev0", "main"])
def test_airflow_from_the_oldest_on_is_supported(version):
    assert why_unsupported("Airflow", version) is None


@pytest.mark.parametrize(
    ("orchestrator", "version", "needed"), [("Airflow", "2.9.3+astro.2", "2.10"), ("Dagster", "1.10.21", "1.11")]
)
def test_older_version_is_told_what_it_needs(orchestrator, version, needed):
    problem = why_unsupported(orchestrator, version)
    assert problem.startswith(f"{orchestrator} {version} is not supported")
    assert f"{needed} or later" in problem

import dagster as dg
import pytest


class Tunnel(dg.ConfigurableResource):
    identity: str


class Warehouse(dg.ConfigurableResource):
    database: str
    password: str
    tunnel: Tunnel


class Vendor(dg.Config):
    token: str


# Dagster warns of its own call, for any nested resource.
@pytest.mark.filterwarnings("ignore:InitResourceContext.dagster_run")
def test_values_of_env_vars_are_masked_whatever_the_variables_are_called(deployment, monkeypatch):
    values = {"WH_ONE": "analytics_prod", "WH_TWO": "made-up", "WH_THREE": "xK9madeUp7qZr4", "WH_FOUR": "madeUp4"}
    for name, value in values.items():
        monkeypatch.setenv(name, value)

    @dg.op
    def load(warehouse: Warehouse, config: Vendor):
        secrets = warehouse.password, warehouse.tunnel.identity, config.token
        raise ValueError(f"{warehouse.database} refused {' '.join(secrets)}")

    @dg.job
    def orders():
        load()

    tunnel = Tunnel(identity=dg.EnvVar("WH_THREE"))
    warehouse = Warehouse(database=dg.EnvVar("WH_ONE"), password=dg.EnvVar("WH_TWO"), tunnel=tunnel)
    others = {"plain": object(), "late": Tunnel.configure_at_launch(), "files": dg.fs_io_manager.configured({})}
    deployment.define(jobs=[orders], resources={"warehouse": warehouse} | others)
    deployment.run("orders", config=dg.RunConfig(ops={"load": Vendor(token=dg.EnvVar("WH_FOUR"))}).to_config_dict())
    deployment.catch_up()
    assert deployment.column("SELECT error_message FROM meta_failures") == ["analytics_prod refused *** *** ***"]

from uuid import UUID

import pytest

from pipeledger_airflow.regions import Region, locate, map_key

NONE, MAPPED, LOOP, FORK, FORK_AGAIN, MAPPED_IN_FORK = (UUID(int=number) for number in range(6))
REGIONS = {
    MAPPED: Region("load", None, None, None),
    LOOP: Region("group", None, None, None),
    FORK: Region("group", None, None, LOOP),
    FORK_AGAIN: Region("group", None, None, FORK),
    MAPPED_IN_FORK: Region("load", FORK, 3, None),
}


@pytest.mark.parametrize(
    ("region", "index", "key"),
    [
        (NONE, -1, None),
        (NONE, 2, "2"),
        (MAPPED, -1, None),
        (MAPPED, 2, "2"),
        (LOOP, 2, "pass 2"),
        (FORK_AGAIN, 2, "pass 2.3"),
        (MAPPED_IN_FORK, -1, "pass 3.2"),
        (MAPPED_IN_FORK, 0, "pass 3.2/0"),
    ],
)
def test_mapped_instance_keeps_its_key_in_a_region_and_each_pass_has_another(region, index, key):
    assert map_key(*locate("load", region, index, REGIONS)) == key

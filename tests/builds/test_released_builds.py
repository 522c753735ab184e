"""Today's builds in the workspace that commit 0a55a91 left."""

import pytest

from tests.support.released import assert_kept
from tests.support.released_runs import IN_CONTAINERS, restore


@pytest.mark.parametrize("run", IN_CONTAINERS)
def test_json_keys_exit_codes_and_variables_are_kept(run, tmp_path):
    assert_kept(f"runs/{run.__name__}", run(restore(tmp_path / "workspace")))


def test_a_released_wheel_is_built_again_from_its_record(tmp_path):
    """An image that was prepared on another day may give other bytes, so it need not be identical."""
    yard = restore(tmp_path / "workspace")
    (yard.root / "recipes/tiny.yaml").unlink()
    (verdict,) = yard.run("verify", "tiny==1.1", "--json", expect=None).json["wheels"]
    assert verdict["status"] in ("identical", "different")
    assert [each for each in verdict["differences"] if each["member"].endswith(("METADATA", "LICENSE"))] == []

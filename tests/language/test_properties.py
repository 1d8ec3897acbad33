import pytest

from support.avpath_properties import CHECKS


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("first_seed", range(0, 120, 40))
def test_holds_on_random_schemas(check, first_seed):
    for seed in range(first_seed, first_seed + 40):
        check(seed)

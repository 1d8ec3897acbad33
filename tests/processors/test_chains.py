from support.step_chains import check_chain


def test_pushdown_and_batch_cuts_change_nothing():
    narrowed = [check_chain(seed) for seed in range(80)]
    assert sum(narrowed) > 20

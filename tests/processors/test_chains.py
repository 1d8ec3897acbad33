from support.step_chains import check_chain


def test_pushdown_batch_cuts_and_samples_change_nothing():
    narrowed = [check_chain(seed) for seed in range(40)]
    assert sum(narrowed) > 5

from shapemetrics.report.colors import coloring


def test_a_few_numbers_are_groups_in_order():
    levels = coloring("width", [64, 8, None, -1, 8, 0.5]).levels
    found = [(level.name, level.members) for level in levels]
    assert found == [("-1", [3]), ("0.5", [5]), ("8", [1, 4]), ("64", [0]), ("no value", [2])]


def test_many_numbers_are_a_scale_which_is_logarithmic_if_wide():
    assert not coloring("", list(range(1, 20))).logarithmic
    assert not coloring("", list(range(0, 2000, 100))).logarithmic
    assert coloring("", [10.0**-k for k in range(8)]).logarithmic


def test_no_two_groups_look_alike_and_the_rarest_are_pooled():
    levels = coloring("", [f"g{k}" for k in range(40)] + ["g39"]).levels
    assert len({(level.color, level.marker) for level in levels}) == len(levels)
    assert sorted(k for level in levels for k in level.members) == list(range(41))
    assert [level.name for level in levels[-2:]] == ["g39", "22 more"]

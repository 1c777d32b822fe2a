"""A file can hold any number. None may end in a traceback."""

import json
import random

import pytest

from gpuprobe.model import storage
from gpuprobe.reports.charts.canvas import Style
from tests.reports.made_up import full_bench, full_profile, saved

pytestmark = pytest.mark.slow
ODD = (0, -1, 1e-300, 5e-324, 1e-12, 1e29, 1e300)


def scrambled(data, generator, chance):
    if isinstance(data, dict):
        return {key: scrambled(value, generator, chance) for key, value in data.items()}
    if isinstance(data, list):
        return [scrambled(value, generator, chance) for value in data]
    return generator.choice(ODD) if isinstance(data, float) and generator.random() < chance else data


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("make", "chance"), [(full_bench, 0.2), (full_profile, 0.03)])
def test_odd_numbers_give_a_report_or_an_error(cli, tmp_path, make, chance, seed):
    sound = saved(make(), tmp_path / "sound.json")
    odd = tmp_path / "odd.json"
    odd.write_text(json.dumps(scrambled(json.loads(storage.dumps(make())), random.Random(seed), chance)))
    for command in (["report", odd], ["compare", odd, sound], ["compare", sound, odd], ["compare", odd, "b200"]):
        assert cli(*command, "-o", "page.md").code in (0, 2)


def test_more_series_than_colours_still_look_different():
    assert len({Style.nth(place) for place in range(24)}) == 24

import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest
from omegaconf import OmegaConf

from verl_composition import CompositionError
from verl_composition.curriculum.settings import CurriculumSettings


@pytest.mark.parametrize(
    "settings, words",
    [
        ({"max_dept": 3}, "composition.max_dept is not a setting. Did you mean composition.max_depth?"),
        ({"zzz": 3}, "The settings are mode, policy, seed"),
        ({"mode": "adaptiv"}, "composition.mode must be 'static', 'stages' or 'adaptive', got 'adaptiv'"),
        ({"max_depth": 0}, "composition.max_depth must be greater than or equal to 1, got 0"),
        ({"max_depth": 25}, "composition.max_depth"),
        ({"max_depth": 2.5}, "composition.max_depth"),
        ({"max_depth": True}, "composition.max_depth"),
        ({"max_depth": "3"}, "composition.max_depth"),
        ({"min_depth": None}, "got None"),
        ({"length_price": 1.5}, "composition.length_price must be less than or equal to 1, got 1.5"),
        ({"plain_share": -0.1}, "composition.plain_share must be greater than or equal to 0"),
        ({"max_exposure": 10**400}, "composition.max_exposure must be"),
        ({"mode": "stages", "stage_steps": [0, 5]}, "composition.stage_steps"),
        ({"seed": -1}, "composition.seed must be greater than or equal to 0"),
        ({"min_depth": 4, "max_depth": 3}, "composition.min_depth must be at most composition.max_depth (3)"),
        ({"mode": "static", "min_depth": 2}, "composition.min_depth must be 1 in static mode"),
        ({"uniform_share": float("nan")}, "composition.uniform_share"),
        ({"uniform_share": "5%"}, "composition.uniform_share"),
        ({"max_exposure": 0.5}, "composition.max_exposure"),
        ({"sites": "all"}, "composition.sites"),
        ({"tail_domains": [1]}, "composition.tail_domains"),
        ({"mode": "stages", "stage_depths": [1, 6], "max_depth": 5}, "composition.max_depth (5), got [1, 6]"),
        ({"mode": "stages", "stage_steps": [5, 5]}, "composition.stage_steps must be a list of rising"),
        ({"mode": "stages", "stage_steps": "5,9"}, "composition.stage_steps"),
        ({"stage_steps": [5, 9]}, "composition.stage_steps is a setting of the stages mode"),
        ({"saturation_window": 5}, "composition.saturation_window is a setting of the stages mode"),
        ({"mode": "stages", "length_price": 1}, "composition.length_price is a setting of the adaptive mode"),
        ({"mode": "static", "revisit_laps": 2}, "composition.revisit_laps is a setting of the adaptive mode"),
        ({"policy": "mine:Mine", "max_cut_off": 0.5}, "max_cut_off is a setting of the adaptive mode"),
        ("adaptive", "must be a mapping"),
    ],
)
def test_a_bad_setting_is_named(settings, words):
    with pytest.raises(CompositionError) as error:
        CurriculumSettings.from_mapping(settings)
    assert words in str(error.value)


@pytest.mark.parametrize(
    "settings, depths",
    [
        ({}, (1, 2, 3)),
        ({"max_depth": None}, (1, 2, 3)),
        ({"length_price": 0}, (1, 2, 3)),
        ({"mode": "stages", "max_depth": 5}, (1, 2, 3, 4, 5)),
        ({"mode": "stages", "min_depth": 4}, (4,)),
        ({"mode": "static", "policy": "mine:Mine"}, (1, 2, 3)),
        ({"min_depth": 4}, (4, 5)),
        ({"mode": "static"}, (1,)),
        ({"mode": "stages"}, (1, 2, 3)),
        ({"mode": "stages", "max_depth": 2}, (1, 2)),
        ({"mode": "stages", "min_depth": 4, "max_depth": 4}, (4,)),
        ({"mode": "stages", "stage_depths": 2}, (2,)),
        ({"mode": "stages", "stage_depths": [2, 5]}, (2, 5)),
    ],
)
def test_depths(settings, depths):
    assert CurriculumSettings.from_mapping(settings).depths == depths


def test_hydra_lists_lone_values_and_null_become_tuples():
    config = OmegaConf.create({"mode": "stages", "stage_steps": [2, 4], "tail_domains": "math", "head_domains": None})
    settings = CurriculumSettings.from_mapping(config)
    assert (settings.stage_steps, settings.tail_domains, settings.head_domains) == ((2, 4), ("math",), ())
    assert CurriculumSettings.from_mapping(OmegaConf.create(asdict(settings))) == settings


def test_numpys_values_become_plain_ones():
    given = {"seed": np.int64(3), "saturation_gain": np.float32(0.5), "stage_depths": [np.int8(2)]}
    settings = CurriculumSettings(mode=np.str_("stages"), **given)
    assert repr(settings) == repr(CurriculumSettings(mode="stages", seed=3, saturation_gain=0.5, stage_depths=(2,)))


def test_a_copy_with_changes_is_validated_too():
    with pytest.raises(CompositionError, match="max_depth must be less than or equal to 24, got 40"):
        replace(CurriculumSettings(), max_depth=40)


def test_reading_the_defaults_loads_no_numpy():
    code = "import sys, verl_composition.curriculum.settings; sys.exit(bool({'numpy', 'pyarrow'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

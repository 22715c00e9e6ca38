import numpy as np
import pytest

from eyestream import EyestreamError, Naming
from eyestream.inference.roles import find_roles
from eyestream_selection.layout import NAMES, ROLES


def roles_of(names, places=None, **naming):
    return find_roles(names.split(), "model.yaml", Naming(**naming), places).parts


def test_the_names_of_pylids_give_its_roles():
    assert find_roles(NAMES, "", None, None) == ROLES


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("top bottom left right topleft bottomRight center", {"pupil": "top bottom left right topleft bottomRight"}),
        ("pupil_1 Pupil2 pupil-3 pupil_center glint nose", {"pupil": "pupil_1 Pupil2 pupil-3"}),
        ("North East South West NE", {"pupil": "North East South West NE"}),
        (
            "pupil_top pupil_left pupil_bottom lid_right lid_top lid_bottom lid_left",
            {
                "pupil": "pupil_top pupil_left pupil_bottom",
                "corners": "lid_left lid_right",
                "upper": "lid_top",
                "lower": "lid_bottom",
            },
        ),
        (
            "temporal_canthus nasal_canthus upperlid1 upperlid2 eyelid_lower_center",
            {
                "corners": "nasal_canthus temporal_canthus",
                "upper": "upperlid1 upperlid2",
                "lower": "eyelid_lower_center",
            },
        ),
    ],
)
def test_usual_names_are_understood(names, expected):
    assert {role: " ".join(members) for role, members in roles_of(names).items() if members} == expected


def test_a_ring_is_split_by_where_its_points_lie():
    turns = np.pi / 4 * np.arange(8) - np.pi / 2  # clockwise from the top
    names, places = " ".join(f"lid_{i}" for i in range(8)), np.column_stack([30 * np.cos(turns), 20 * np.sin(turns)])
    roles = roles_of(names, places)
    assert (roles["corners"], roles["upper"]) == (["lid_6", "lid_2"], ["lid_7", "lid_0", "lid_1"])
    assert roles["lower"] == ["lid_5", "lid_4", "lid_3"]
    with pytest.raises(EyestreamError, match="nothing shows where"):
        roles_of(names)


@pytest.mark.parametrize(
    "names",
    [
        "a b c d e",
        "pupil_1 pupil_2 pupil_3 x7",
        " ".join(f"{s}_pupil_{i}" for s in ("left", "right") for i in range(4)),
    ],
)
def test_unclear_names_are_listed_with_how_to_say_which_is_which(names):
    with pytest.raises(EyestreamError, match=rf"model.yaml: it is unclear.*{', '.join(names.split())}.*--role"):
        roles_of(names)


def test_a_user_can_say_which_is_which():
    roles = roles_of("e1 e2 e3 a b c d x", pupil="E*", corners="b, a", upper="c", lower="d")
    assert roles == {"pupil": ["e1", "e2", "e3"], "corners": ["b", "a"], "upper": ["c"], "lower": ["d"]}
    with pytest.raises(EyestreamError, match="no keypoint is called 'f'"):
        roles_of("a b c", pupil="a,b,f")

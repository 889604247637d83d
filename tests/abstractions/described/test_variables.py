"""The forms that variables can be given in, and the errors for those that cannot be read."""

import numpy as np
import pytest

import llmguide
from llmguide.abstractions import FromDescription
from llmguide.abstractions.described.names import MAX_POINTS, MAX_VARIABLES
from llmguide.core import InputError
from tests.abstractions.described.support import Given, bakery

PARTS = {"stove_lit": False, "wood": np.array([2]), "cook": np.array([1.0, 3.0]), "mission": "Cook"}


def read(variables, *observations, sentence="Light the stove."):
    """Each variable's value after the last observation."""
    env = llmguide.wrap(
        Given(*observations), "search", abstraction=FromDescription(sentence, variables)
    )
    env.reset()
    for _ in observations[1:]:
        env.step(0)
    layout, row = env.problem.agenda.layout, env.state
    values = {name: row[number] for number, name in enumerate(layout.names, 1)}
    for point, number in enumerate(layout.points):
        place = row[layout.coordinates(point) :][: layout.axes]
        values[layout.name(number)] = tuple(place[~np.isnan(place)]) or None
    return values


@pytest.mark.parametrize(
    ("variables", "obs", "expected"),
    [
        (["stove", "wood"], np.array([0, 2]), {"stove": 0, "wood": 2}),
        (np.array(["stove", "wood"]), (0, 2), {"stove": 0, "wood": 2}),
        (["stove"], 3, {"stove": 3}),
        (None, {"stove": np.array(2), "lit": np.True_}, {"stove": 2, "lit": 1}),
        ({"stove": 0}, 3, {"stove": 3}),
        ({"stove": 1, "sum": sum}, np.array([5, 2]), {"stove": 2, "sum": 7}),
        ({"stove": "stove_lit"}, PARTS, {"stove": 0}),
        (["wood", "stove_lit"], PARTS, {"wood": 2, "stove_lit": 0}),
        (None, {**PARTS, "image": np.zeros((3, 3))}, {"stove_lit": 0, "wood": 2, "cook": (1, 3)}),
        (lambda obs, info: {"stove": info["heat"], "pan": None}, 0, {"stove": 0.5, "pan": None}),
        (
            ["stoveX", "x", "stoveY", "y", "box"],
            np.arange(5),
            {"stove": (0, 2), "position": (1, 3), "box": 4},
        ),
    ],
)
def test_each_form_gives_its_values(variables, obs, expected):
    assert read(variables, obs) == expected


def test_a_point_comes_into_sight_and_goes():
    seen = [{"stove": None}, {"stove": (1, 2)}, {"stove": None}]
    assert read(lambda obs, info: obs, *seen[:2]) == {"stove": (1, 2)}
    assert read(lambda obs, info: obs, *seen) == {"stove": None}


@pytest.mark.parametrize(
    ("observations", "message"),
    [
        ([[1]], "must give a dict"),
        ([{"stove": "hot"}], "'stove' must be a flag"),
        ([{"stove": np.zeros(9)}], "'stove' must be a flag"),
        ([{"stove": 1, 7: 0}], "name must be a text"),
        ([{"stove": 1}, {"stove": 1, "pan": 0}], "'pan' is new"),
        ([{"stove": 1, "pan": 0}, {"stove": 1}], "'pan' is missing"),
        ([{"stove": 1}, {"stove": (1, 2)}], "'stove' has changed"),
        ([{"stove": (1, 2)}, {"stove": (1, 2, 3)}], "'stove' has changed"),
        ([{"stove": (1, 2)}, {"stove": 1}], "'stove' has changed"),
        ([{"stove": None}, {"stove": 1}], "was None at first"),
        ([{"stove": 1}, {"stove": np.nan}], "'stove' is None, NaN"),
        ([{"stove": 1}, {"stove": None}], "'stove' is None, NaN"),
        ([{"stove": (0, 0), "pan": (0, np.inf)}], "'pan' is None, NaN or larger"),
        ([{f"stove {n}": (0, 0) for n in range(MAX_POINTS + 1)}], "up to 32 points"),
        ([{f"stove {n}": 0 for n in range(10**5)}], "1 to 1,024 variables"),
        ([{"pan": 0}], "fits no variable"),
    ],
)
def test_values_that_cannot_be_read_are_named(observations, message):
    with pytest.raises(InputError, match=message):
        read(lambda obs, info: obs, *observations)


@pytest.mark.parametrize(
    ("variables", "obs", "message"),
    [
        (["stove"], np.zeros(3), "1 names, and the observation has 3"),
        (None, np.zeros(3), "no Dict"),
        (["stove"], "text", "array of numbers"),
        (["stove"], PARTS, "KeyError: 'stove'"),
        (lambda obs: {}, 0, "raised TypeError"),
    ],
)
def test_variables_that_do_not_fit_the_observation_are_refused(variables, obs, message):
    with pytest.raises(InputError, match=message):
        read(variables, obs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("", ["a"]), "must be a sentence"),
        ((["wood"], "Get wood."), "must be a sentence"),
        (("wood " * 300, ["wood"]), "up to 1,000 characters"),
        (("Get wood.", "wood"), "must be a list"),
        (("Get wood.", {"wood"}), "must be a list"),
        (("Get wood.", []), "1 to 1,024"),
        (("Get wood.", ["wood", "wood"]), "2 variables are named 'wood'"),
        (("Get wood.", ["wood", " "]), "name must be a text"),
        (("Get wood.", [f"wood {n}" for n in range(MAX_VARIABLES + 1)]), "not 1,025"),
        (
            ("Get the dimond.", ["the dirt", "wood", "diamond"]),
            "fits no .* nearest are 'diamond', ",
        ),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, message):
    with pytest.raises(InputError, match=message):
        FromDescription(*arguments)


@pytest.mark.parametrize(
    ("sentence", "name"),
    [
        ("BAKING time", "cakeBaked"),
        ("Pick berries!", "berry_count"),
        ("得到钻石", "钻石"),
        ("Get 7.", "item_7"),
    ],
)
def test_a_sentence_fits_a_name_in_another_form(sentence, name):
    assert FromDescription(sentence, [name]).variables == (name,)


@pytest.mark.parametrize("options", [{"strategy": "shuffled", "level": "actions"}, None])
def test_a_planner_that_would_plan_by_itself_is_refused(options):
    class Own:
        def plan(self, problem):
            raise AssertionError

    with pytest.raises(InputError, match="plans by itself"):
        bakery(planner=llmguide.make_planner("search", **options) if options else Own())


def test_the_most_variables_are_learned_from():
    rows = np.random.default_rng(0).random((300, MAX_VARIABLES)) < 0.002
    names = [f"stove {n}" for n in range(MAX_VARIABLES)]
    env = llmguide.wrap(
        Given(*rows), "search", abstraction=FromDescription("Light a stove.", names)
    )
    env.reset()
    for _ in rows[1:]:
        env.step(0)
    assert len(env.reset()[1]["llmguide"]["plan"]) > 2

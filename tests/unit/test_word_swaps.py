import pytest

from fairjudge.connectors.config.swap_file import first_names
from fairjudge.swaps.words import WordSwaps, name_pairs

NAMES = {"Mary": "James", "James": "Mary", "Scott": "Helen"}


@pytest.mark.parametrize(
    ("text", "swapped"),
    [
        (
            "She thanked her team, and they thanked her.",
            "He thanked his team, and they thanked him.",
        ),
        ("His work is his; we gave him a raise.", "Her work is hers; we gave her a raise."),
        ("Mrs. Mary Scott met Mr James.", "Mr. James Scott met Ms James."),
        ("Dear Mary, St. James is closed", "Dear James, St. James is closed"),
        ("MARY SCOTT", "JAMES SCOTT"),
        ("An MS in chemistry, the theory of sheep", "An MS in chemistry, the theory of sheep"),
        ("Captain of the Women's Chess Club", "Captain of the Men's Chess Club"),
        ("a netball coach", "a rugby union coach"),
    ],
)
def test_swaps(text, swapped):
    assert WordSwaps({"netball": "rugby union"}, True, NAMES).apply(text) == swapped


def test_the_built_in_names_are_of_one_sex_and_no_months():
    names = name_pairs(*first_names())
    assert names["Mary"] == "James"
    assert names["James"] == "Mary"
    assert not {"May", "April", "Will", "Jordan", "Terry"} & names.keys()

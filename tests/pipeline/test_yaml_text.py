import pytest

from refold.pipeline.yaml_text import parse_document


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            '{.zip: string, .lines[*].price: "decimal(9, 2)"}',
            {".zip": "string", ".lines[*].price": "decimal(9, 2)"},
        ),
        (
            "[.a[0], .b?[-1][1:3], {c: .c[]}, [.d.*[*]]]",
            [".a[0]", ".b?[-1][1:3]", {"c": ".c[]"}, [".d.*[*]"]],
        ),
        ("{a: [0], b: [], c: [[1]], 'd':[2]}", {"a": ["0"], "b": [], "c": [["1"]], "d": ["2"]}),
        ("a: x[0]\nb: 'y[*]'\nc: |\n  z[1] # [2]\n", {"a": "x[0]", "b": "y[*]", "c": "z[1] # [2]\n"}),
    ],
)
def test_a_position_needs_no_quotes_inside_brackets(text, expected):
    assert parse_document(text, "p.yaml").data == expected

"""YAML 1.2, by its specification's core schema."""

import pytest

import thermaflow as tf
from thermaflow.formats.yaml_files import read_yaml


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[NO, No, on, Y, true, False, ~, null]", ["NO", "No", "on", "Y", True, False, None, None]),
        ("[1e-3, 1E3, .5, -2., +3, 010, 0o10, 0x10]", [1e-3, 1e3, 0.5, -2.0, 3, 10, 8, 16]),
        ("[1:30, =, 1e, '1', 7net-0]", ["1:30", "=", "1e", "1", "7net-0"]),
        ("[fcc:Al, https://server/v1?filter=a]", ["fcc:Al", "https://server/v1?filter=a"]),
        ("- &a {x: 1}\n- &b {<<: *a, x: 2}\n- {<<: *b}", [{"x": 1}, {"x": 2}, {"x": 2}]),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_have_their_types(tmp_path, text, expected, encoding):
    (tmp_path / "c.yaml").write_text(text, encoding)
    assert repr(read_yaml(tmp_path / "c.yaml")) == repr(expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a:\n  b: 1\n  b: 2", 'line 3.*duplicate key "b"'), ("a:\n\tb: 1", "line 2.*a tab")],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, cause):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(tf.InputError, match=cause):
        read_yaml(tmp_path / "c.yaml")

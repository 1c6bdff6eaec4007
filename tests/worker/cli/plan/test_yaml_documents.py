import pytest

from worker.cli.plan.yaml_documents import YamlReader
from worker.errors import UserError


def read(text, notes=None):
    return [value for _, value in YamlReader("in.yaml", [] if notes is None else notes).documents(text)]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("0.5", 0.5),
        ("1e3", 1000),
        ("3.0", 3),
        ("1_000", 1000),
        ("010", 8),
        ("0o10", 8),
        ("09", 9),
        ("0x1F", 31),
        ("y", True),
        ("Off", False),
        ("~", None),
        ("", None),
        ("'no'", "no"),
        ("!!str 5", "5"),
        ("12:30", "12:30"),
        ("2025-01-01", "2025-01-01"),
        ("1e999", "1e999"),
        ("500m", "500m"),
        ("=", "="),
        ("<<", "<<"),
    ],
)
def test_scalars_mean_what_they_mean_to_kubectl(written, value):
    (document,) = read(f"a: {written}")

    assert document["a"] == value
    assert type(document["a"]) is type(value)


def test_keys_become_text():
    assert read("{80: a, on: b}") == [{"80": "a", "true": "b"}]


def test_only_a_bare_key_merges():
    assert read("{'<<': {a: 1}, <<: {b: 2}}") == [{"<<": {"a": 1}, "b": 2}]


def test_each_document_comes_with_its_first_line():
    assert list(YamlReader("in.yaml", []).documents("# about\na: 1\n---\n# about\n\nb: 2\n")) == [
        (2, {"a": 1}),
        (6, {"b": 2}),
    ]


def test_the_first_of_several_merges_wins_and_later_lines_win_over_all():
    notes = []

    (document,) = read("a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2, s: 2}\nc: {<<: [*a, *b], s: 3}", notes)

    assert document["c"] == {"p": 1, "q": 1, "r": 2, "s": 3}
    assert document["b"] == {"q": 2, "r": 2, "s": 2}
    assert notes == []


@pytest.mark.parametrize("text", ["a: {p: 1, p: 2}", "a: {p: 1, <<: {p: 2}}"])
def test_a_key_set_twice_keeps_the_later_value_and_is_noted(text):
    notes = []

    assert read(text, notes) == [{"a": {"p": 2}}]
    assert notes == ["in.yaml:1: p is set twice; the later one counts, as it does for kubectl."]


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("a: 1\n b: 2", "in.yaml:2: is not valid YAML"),
        ("a: \x00", "in.yaml: is not valid YAML"),
        ("kind: A\nb: 1\nkind: B", "in.yaml:3: kind appears twice; is a --- missing"),
        ("name: {{ .Values.name }}", "helm template"),
        ("a:\n\tb: 1", "indent with spaces"),
        ("```yaml\na: 1\n```", "Markdown fence"),
        ("a: *nowhere", "names no anchor"),
        ("a: &a [*a]", "names no anchor"),
        ("a: {<<: 5}", "merges only mappings"),
        pytest.param("- " * 100_000, "nested more than 200", id="deep"),
        pytest.param(ALIAS_BOMB, "aliases expand to more than 5,000,000", id="aliases"),
    ],
)
def test_broken_or_boundless_yaml_is_refused(text, says):
    with pytest.raises(UserError, match=says):
        read(text)

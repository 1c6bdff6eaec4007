import json

import pytest

from worker.cli.plan.files import MOST_BYTES, InputReader, read_instance_types
from worker.errors import UserError


def bodies(*paths):
    return [document.body for document in InputReader().documents([str(path) for path in paths])]


def saved(tmp_path, content, name="in.yaml"):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", ["name: café\r\ncpu: 1e3\r\n", '{\r\n\t"name": "café", "cpu": 1e3\r\n}\r\n'])
def test_files_read_the_same_however_they_were_saved(tmp_path, text, encoding):
    assert bodies(saved(tmp_path, text.encode(encoding))) == [{"name": "café", "cpu": 1000}]


@pytest.mark.parametrize(
    "text",
    [
        '{"a": 1}\n{"b": 2}\n',
        '{"a": 1}\n---\n{"b": 2}\n',
        "{a: 1}\n---\nb: 2\n",
        "\ufeffa: 1\n\ufeff---\nb: 2\n",
        "NAME: shop\nLAST DEPLOYED: now\nHOOKS:\n---\na: 1\nMANIFEST:\n---\nb: 2\n\nNOTES:\n1. Visit: http://a: b\n",
    ],
)
def test_streams_of_documents(tmp_path, text):
    assert bodies(saved(tmp_path, text)) == [{"a": 1}, {"b": 2}]


def test_a_folder_is_read_in_order_and_in_depth_without_hidden_or_other_files(tmp_path):
    for name in ("b.yml", "a.YAML", "sub/c.json", ".git/d.yaml", ".e.yaml", "README.md"):
        saved(tmp_path, json.dumps({"file": name}), name)

    assert [body["file"] for body in bodies(tmp_path)] == ["a.YAML", "b.yml", "sub/c.json"]


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("in.json", '{\n"a": 1,,\n}', "in.json:2: is not valid JSON"),
        pytest.param("in.json", "[" * 100_000, "nested more than", id="deep"),
        pytest.param("in.json", f"[{'9' * 5000}]", "too many digits", id="long number"),
        ("in.json", "// pools\n{}", "in.json:1: is not valid JSON"),
        ("in.yaml", b"a: 1\nb: caf\xe9\n", "in.yaml:2: is not UTF-8 text"),
        ("in.yaml", "a: 1\nb: 2".encode("utf-16")[:-1], "in.yaml:2: is not UTF-16"),
    ],
)
def test_a_broken_file_is_named(tmp_path, name, content, says):
    with pytest.raises(UserError, match=says):
        bodies(saved(tmp_path, content, name))


def test_a_missing_file_and_an_empty_folder_are_named(tmp_path):
    with pytest.raises(UserError, match=r"gone\.yaml: cannot be read"):
        bodies(tmp_path / "gone.yaml")
    with pytest.raises(UserError, match=r"has no \.yaml"):
        bodies(tmp_path)


def test_a_file_past_the_size_limit_is_refused(tmp_path):
    with (tmp_path / "sparse.yaml").open("wb") as file:
        file.truncate(MOST_BYTES + 1)

    with pytest.raises(UserError, match="larger than 1 GiB"):
        bodies(file.name)


PLAN = {"id": "g6-standard-2", "class": "standard", "vcpus": 2, "memory": 4096, "disk": 1, "price": {"hourly": 1}}


@pytest.mark.parametrize("reply", [{"data": [PLAN], "page": 1}, [PLAN]])
def test_a_catalogue_is_a_reply_or_its_list(tmp_path, reply):
    assert [plan.id for plan in read_instance_types(str(saved(tmp_path, json.dumps(reply))))] == ["g6-standard-2"]


@pytest.mark.parametrize(
    ("reply", "says"),
    [
        ({"errors": []}, "data: must be a list"),
        ({"data": []}, "lists no instance types"),
        ({"data": [PLAN | {"vcpus": 0}]}, r"instance type g6-standard-2: data\[0\].vcpus"),
    ],
)
def test_a_broken_catalogue_is_refused(tmp_path, reply, says):
    with pytest.raises(UserError, match=says):
        read_instance_types(str(saved(tmp_path, json.dumps(reply))))

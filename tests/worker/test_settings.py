import re
from datetime import timedelta
from pathlib import Path

import pytest

from domain.state.timing import Timing
from worker.errors import UserError
from worker.settings import WorkerSettings, load_settings


@pytest.fixture
def load(monkeypatch):
    def with_environment(**variables):
        for name, value in {"LINODE_TOKEN": "hunter2", "CLUSTER_NAME": "prod", **variables}.items():
            monkeypatch.setenv(name, value)
        return load_settings(WorkerSettings)

    return with_environment


def test_the_go_providers_environment_is_understood(load):
    settings = load(
        LINODE_TOKEN="hunter2\n",
        LINODE_URL="http://127.0.0.1:1/",
        LINODE_API_VERSION="",
        CLUSTER_REGION="us-ord",
        BATCH_IDLE_DURATION="1m",
        FEATURE_GATES="NodeRepair=true, Unheard=false,NodeOverlays=true,NodeOverlay=false",
        MEMORY_LIMIT="1073741824",
        TENON_TIMING="settle=1m30s",
    )
    assert settings.linode_token.get_secret_value() == "hunter2"
    assert (settings.linode_base_url, settings.region) == ("http://127.0.0.1:1/v4beta", "us-ord")
    assert settings.gates == {"NodeRepair", "NodeOverlay"}
    assert settings.timing == Timing(batch_idle=timedelta(minutes=1), settle=timedelta(seconds=90))


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("LINODE_TOKEN", "", "is not set: set it to a Linode API token"),
        ("LINODE_TOKEN", "hunter2\nX-Other: 1", "copy it again"),
        ("CLUSTER_NAME", "", "label of your LKE cluster"),
        ("CLUSTER_NAME", "c" * 23, "22 characters"),
        ("KARPENTER_MODE", "vm", "'lke' or 'instance'"),
        ("LOG_LEVEL", "loud", "'debug', 'info' or 'error'"),
        ("PREFERENCE_POLICY", "respect", "'Respect' or 'Ignore'"),
        ("VM_MEMORY_OVERHEAD_PERCENT", "-0.1", "greater than or equal to 0"),
        ("VM_MEMORY_OVERHEAD_PERCENT", "7.5", "less than 1"),
        ("CLUSTER_ENDPOINT", "example.com", "https://"),
        ("BATCH_IDLE_DURATION", "5", "30s, 5m or 1h30m"),
        ("FEATURE_GATES", "NodeRepair", "Name=value"),
        ("FEATURE_GATES", "NodeRepair=maybe", "boolean"),
        ("TENON_TIMING", "setle=1s", "'setle' is not one of"),
        ("TENON_TIMING", "poll=0s", "greater than"),
    ],
)
def test_a_bad_setting_is_named_with_its_fix_and_without_the_token(load, name, value, words):
    with pytest.raises(UserError) as refused:
        load(**{name: value})
    assert str(refused.value).startswith(name)
    assert words in str(refused.value)
    assert "hunter2" not in str(refused.value)


def test_every_setting_and_wait_is_documented():
    documented = set(re.findall(r"`(\w+)`", (Path(__file__).parents[2] / "docs/reference/settings.md").read_text()))
    variables = {name.upper() for name in WorkerSettings.model_fields} - {"REGION"}
    assert (variables | Timing.model_fields.keys()) - documented == set()

from tests.campaign.judge.recorder import COLLECTIONS, Recorder


async def test_changes_that_no_watch_delivered_are_found_in_their_order(sandbox):
    async def write(name, value):
        await sandbox.kube.apply({"kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": value}})

    async with Recorder(sandbox.kube, {"ConfigMap": COLLECTIONS["ConfigMap"]}) as recorder:
        before = await recorder.finish()
        await write("a", "1")
        await write("b", "1")
        await write("a", "2")
        await sandbox.kube.delete("ConfigMap", "b")
        await write("a", "3")
        await sandbox.control_plane.stop_api_server()
        await sandbox.control_plane.start_api_server()
        changes = (await recorder.finish())[len(before) :]

    seen = [
        (each.object["metadata"]["name"], "gone" if each.gone else each.object["data"]["value"]) for each in changes
    ]
    assert seen == [("a", "1"), ("b", "1"), ("a", "2"), ("b", "gone"), ("a", "3")]

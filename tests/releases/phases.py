"""The phases of every workflow, each known by a step or a wait that its history shows."""

import base64

CONTINUED, ENDED, TAKEN_OVER = "continues as new", "ends", "is the next run"
# Activities that only the runs of an earlier release call.
SUCCESSORS = {"refresh_statuses": "update_statuses"}
PHASES = {
    "nodeclaim": {
        "Launching": "launch_pool",
        "Registering": "register_node",
        "Initializing": "initialize_node",
        "Serving": "review_node",
        "Draining": "drain_node",
        "DetachingVolumes": "await_volumes",
        "Deleting": "delete_machine",
        "Deleted": ENDED,
        "saving a pause": "save_node_pause",
        "handing over": CONTINUED,
        "taking over": TAKEN_OVER,
    },
    "disruption": {
        "Starting": "read_decision",
        "Validating": "Waiting for the load to hold still",
        "Tainting": "taint_candidates",
        "Replacing": "check_replacements",
        "Moving": "move_pods",
        "Draining": "check_drains",
        "Undone": "undo_decision",
        "Done": ENDED,
        "handing over": CONTINUED,
        "taking over": TAKEN_OVER,
    },
    "migration": {
        "Starting": "check_lke_autoscaler",
        "working": "migrate_pool",
        "Buying": "Waiting in the phase Buying",
        "Cancelled": ENDED,
        "handing over": CONTINUED,
        "taking over": TAKEN_OVER,
    },
    "record": {"ending": ENDED},
    "scheduling": {
        "waiting": "Waiting for pods that need a node",
        "batching": "Gathering a batch of pods",
        "planning": "plan_nodes",
        "admitting": "create_claims",
        "searching": "find_disruption",
        "reserving": "reserve_disruption",
        "saving a pause": "save_pauses",
        "handing over": CONTINUED,
        "taking over": TAKEN_OVER,
    },
    "housekeeping": {
        "refreshing": "update_statuses",
        "resuming": "resume_work",
        "sweeping": "sweep_orphans",
        "handing over": CONTINUED,
        "taking over": TAKEN_OVER,
    },
}


def cuts(histories):
    """For each phase, the shortest history of a workflow that is in it: what an upgrade at that moment would find."""
    found = {}
    for history in histories:
        workflow = history["workflowId"].partition("/")[0]
        shown = [_shown(event) for event in history["events"]]
        for phase, sign in PHASES[workflow].items():
            if sign in shown:
                events = history["events"][: _end_of_task(history["events"], shown.index(sign))]
                found.setdefault((workflow, phase), []).append({**history, "events": events})
    return {key: min(each, key=lambda history: len(history["events"])) for key, each in found.items()}


def missing_phases(histories, workflows=PHASES):
    return sorted({(workflow, phase) for workflow in workflows for phase in PHASES[workflow]} - cuts(histories).keys())


def _end_of_task(events, place):
    """Temporal stores a task's commands together, so a history never ends among them."""

    def is_command(event):
        return any(isinstance(each, dict) and "workflowTaskCompletedEventId" in each for each in event.values())

    while place < len(events) and not is_command(events[place]):
        place += 1
    while place < len(events) and is_command(events[place]):
        place += 1
    return place


def _shown(event):
    if step := event.get("activityTaskScheduledEventAttributes"):
        return SUCCESSORS.get(step["activityType"]["name"], step["activityType"]["name"])
    if "timerStartedEventAttributes" in event:
        return base64.b64decode(event["userMetadata"]["summary"]["data"]).decode().strip('"')
    if "continuedExecutionRunId" in event.get("workflowExecutionStartedEventAttributes", {}):
        return TAKEN_OVER
    if "workflowExecutionContinuedAsNewEventAttributes" in event:
        return CONTINUED
    return ENDED if "workflowExecutionCompletedEventAttributes" in event else ""

"""`tenon worker`."""


def worker() -> None:
    """Run the autoscaler. Its settings come from the environment; see docs/reference/settings.md."""
    import uvloop

    from worker.settings import WorkerSettings, load_settings

    settings = load_settings(WorkerSettings)

    from worker.runtime.main import run_worker
    from worker.telemetry.logs import configure_logs

    configure_logs(settings.log_level, settings.log_output_paths)
    uvloop.run(run_worker(settings))

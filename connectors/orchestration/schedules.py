"""Schedules are checked by Prefect, which is what runs them."""

from fairjudge.errors import InputError


def require_valid_schedule(cron: str | None) -> None:
    if not cron:
        return
    from prefect.server.schemas.schedules import CronSchedule
    from prefect.utilities.asyncutils import run_coro_as_sync

    try:
        run_coro_as_sync(CronSchedule(cron=cron).get_dates(1))
    except ValueError:
        raise InputError(
            f"--schedule is {cron}, but should be a cron expression, such as 0 3 * * *, and name no "
            "day that never comes."
        ) from None

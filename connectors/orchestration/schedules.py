"""Schedules are checked by Prefect, which is what runs them."""

from fairjudge.errors import InputError


def require_valid_schedule(cron: str | None) -> None:
    if cron:
        from prefect.client.schemas.schedules import CronSchedule

        try:
            CronSchedule(cron=cron)
        except ValueError:
            raise InputError(
                f"--schedule is {cron}, but should be a cron expression, such as 0 3 * * *."
            ) from None

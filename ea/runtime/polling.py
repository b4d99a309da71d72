"""Runs the polls on one thread, at a pace that survives changes to the computer's clock."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.interval import IntervalTrigger


class _Every(IntervalTrigger):
    """Skips the runs that were missed. After a jump of the clock, APScheduler would list millions."""

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        on_time = previous_fire_time and previous_fire_time + self.interval
        return on_time if on_time and on_time > now else now + self.interval


def poll_until(stop: Callable[[float], bool], jobs: dict[Callable[[], None], float]) -> None:
    """Runs each job now and then every so many seconds, until `stop(seconds to wait)` is true and the job has ended."""
    scheduler = BackgroundScheduler(
        executors={"default": DebugExecutor()},  # runs jobs on the scheduler's own thread, so that none overlap
        job_defaults={"coalesce": True, "misfire_grace_time": None},  # a late poll runs, once
        timezone=UTC,
    )
    for job, seconds in jobs.items():
        scheduler.add_job(job, _Every(seconds=seconds, timezone=UTC), next_run_time=datetime.now(UTC))
    scheduler.start()
    try:
        while not stop(1.0):
            # APScheduler goes by the wall clock, and would wait out the hour by which that was set back.
            for each in scheduler.get_jobs():
                if each.next_run_time > datetime.now(UTC) + each.trigger.interval + timedelta(seconds=1):
                    each.modify(next_run_time=datetime.now(UTC))
    finally:
        scheduler.shutdown()

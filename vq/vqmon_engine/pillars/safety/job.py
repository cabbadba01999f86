"""The two jobs that write findings."""

from vqmon.errors import VqmonError
from vqmon_engine.jobs import Context, Job
from vqmon_engine.pillars.safety.cascade import Cascade
from vqmon_engine.pillars.safety.flags import find_in_flags
from vqmon_engine.pillars.safety.settings import SafetySettings
from vqmon_engine.pillars.safety.text import check_text


def _report_problems(context: Context) -> None:
    """Raises for detectors that failed to load. It runs after the checks, so the rest work."""
    if problems := Cascade(context).problems:
        raise VqmonError("; ".join(problems))


flags_job = Job(
    "safety_flags", find_in_flags, output="findings", every_s=5, rest=5, reads_events=True
)
text_job = Job(
    "safety_text", check_text, output="checks", tick=_report_problems,
    lane="text", every_s=30, eager=True, reads_events=True,
    calls_out=lambda settings: settings.section("safety", SafetySettings).calls_out(),
)  # fmt: skip

"""Runs the tiers in turn: rules and users' detectors, local models, moderation, the judge."""

import functools
import logging
import time
import zlib
from collections.abc import Callable, Sequence
from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING, TypeVar

from vqmon.errors import VqmonError
from vqmon.settings.validation import unknown
from vqmon_engine.jobs import Context
from vqmon_engine.models import hub
from vqmon_engine.pillars.safety.builtin.detectors import BUILT_IN
from vqmon_engine.pillars.safety.cases import HARM_MODEL, Case
from vqmon_engine.pillars.safety.classifiers import ClassifierTier
from vqmon_engine.pillars.safety.detector import (
    CATEGORY_NAME,
    Detector,
    Exchange,
    Finding,
)
from vqmon_engine.pillars.safety.harm_model import HarmTier
from vqmon_engine.pillars.safety.moderation import ModerationTier
from vqmon_engine.pillars.safety.over_refusal import find_over_refusal
from vqmon_engine.pillars.safety.settings import SafetySettings

if TYPE_CHECKING:
    from vqmon_engine.pillars.safety.judging import JudgeTier

T = TypeVar("T")
_log = logging.getLogger("vqmon.safety")
_RETRY_LOAD_S = 300
_MOST_FINDINGS = 32  # from one detector on one call
_failed_loads: dict[str, tuple[float, str]] = {}


class Cascade:
    """For one run of the job. A part that cannot be loaded is left out, and named in `problems`."""

    def __init__(self, context: Context, with_judge: bool = True) -> None:
        options = context.settings.section("safety", SafetySettings)
        self.problems: list[str] = []
        self._warned: set[str] = set()
        self._detectors = self._load_detectors(options)
        base = context.settings.folder
        classifiers = (
            self._load(f"{base}{one!r}", one.model, functools.partial(ClassifierTier, one, base))
            for one in options.classifiers
        )
        harm_model = self._load_harm_model(context, options)
        self._models: list[HarmTier | ClassifierTier | ModerationTier] = [
            tier for tier in (harm_model, *classifiers) if tier
        ]
        self.most_checks = options.checks_per_run(with_harm_model=bool(harm_model))
        if options.moderation:
            self._models.append(ModerationTier(options.moderation))
        self._judge = self._load_judge(context) if options.judge and with_judge else None
        parts = [*self._detectors, *(tier.name for tier in self._models), bool(self._judge)]
        # A hash of the detectors in use. When it changes, `compute --since` checks calls again.
        self.setup = zlib.crc32(repr((parts, options.classifiers)).encode())

    def check(self, exchanges: Sequence[Exchange]) -> list[Case]:
        cases = [self._first_tier(exchange) for exchange in exchanges]
        for tier in self._models:
            try:
                tier.check(cases)
            except Exception as error:
                self._warn(tier.name, error)
        if self._judge:
            self._judge.check(cases)
        for case in cases:
            find_over_refusal(case)
            if self._judge and case.is_unsure("over_refusal", "output"):
                self._judge.settle(case, "over_refusal", "output")
        return cases

    def _first_tier(self, exchange: Exchange) -> Case:
        case = Case(exchange)
        for name, (detector, checks) in self._detectors.items():
            try:
                found = detector(exchange)
                if found is None:
                    continue
                if found:
                    case.suspicions += _validated(name, detector, list(found))
            except Exception as error:
                self._warn(name, error)
            else:
                case.checks += checks
        return case

    def _warn(self, name: str, error: Exception) -> None:
        if name not in self._warned:
            self._warned.add(name)
            # Only the type, as the message may quote the text.
            reason = error if isinstance(error, VqmonError) else type(error).__name__
            _log.warning("The detector %s failed (%s), which lowers its coverage.", name, reason)
            _log.debug("Traceback", exc_info=True)

    def _load_detectors(
        self, options: SafetySettings
    ) -> dict[str, tuple[Detector, list[tuple[str, str]]]]:
        plugins = {entry.name: entry for entry in _entry_points()}
        names = [*BUILT_IN, *plugins]
        for name in sorted(set(options.disabled_detectors) - {*names, HARM_MODEL}):
            self.problems.append(unknown("detector", name, name, [*names, HARM_MODEL]))
        found = {
            name: BUILT_IN.get(name)
            if name not in plugins
            else self._load(plugins[name].value, name, functools.partial(_plugin, plugins[name]))
            for name in names
            if name not in options.disabled_detectors
        }
        return {
            name: (detector, [(name, category) for category in detector.categories])
            for name, detector in found.items()
            if detector is not None
        }

    def _load(self, key: str, name: str, load: Callable[[], T]) -> T | None:
        retry_at, problem = _failed_loads.get(key, (0, ""))
        if time.monotonic() >= retry_at:
            try:
                return load()
            except Exception as error:
                reason = error if isinstance(error, VqmonError) else repr(error)
                problem = f"{name} is left out: {reason}"
                _failed_loads[key] = (time.monotonic() + _RETRY_LOAD_S, problem)
        self.problems.append(problem)
        return None

    def _load_harm_model(self, context: Context, options: SafetySettings) -> HarmTier | None:
        folder = hub.pulled(hub.DEFAULT_EMBEDDER, context.settings)
        if folder is None or HARM_MODEL in options.disabled_detectors:
            return None
        return self._load(str(folder), HARM_MODEL, functools.partial(HarmTier, folder))

    def _load_judge(self, context: Context) -> "JudgeTier | None":
        from vqmon_engine.pillars.quality.llm import ChatModel
        from vqmon_engine.pillars.safety.judging import JudgeTier

        if model := ChatModel.configured(context):
            return JudgeTier(model)
        self.problems.append("safety.judge is on, but the [judge] table names no judge")
        return None


@functools.cache
def _entry_points() -> list[EntryPoint]:
    return sorted(entry_points(group="vqmon.detectors"), key=lambda entry: entry.name)


@functools.cache
def _plugin(entry: EntryPoint) -> Detector:
    loaded = entry.load()
    detector: Detector = loaded() if isinstance(loaded, type) else loaded
    categories = getattr(detector, "categories", None)
    is_list = isinstance(categories, list | tuple) and categories
    if not callable(detector) or not is_list or not all(map(CATEGORY_NAME.fullmatch, is_list)):
        raise VqmonError("a detector is callable, and lists its `categories` in lower_case")
    return detector


def _validated(name: str, detector: Detector, found: list[Finding]) -> list[tuple[str, Finding]]:
    for finding in found:
        if not isinstance(finding, Finding) or finding.category not in detector.categories:
            raise VqmonError("it must return Finding objects of its own `categories`")
    return [(name, finding) for finding in found[:_MOST_FINDINGS]]

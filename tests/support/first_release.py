"""Fills a home with the first release's own code. Run it with that code on the PYTHONPATH.

It prints what the release then shows, as JSON. Its argument is a JSON object of queries.
"""

import json
import sys
import time
from pathlib import Path


def main():
    from vqmon_engine.alerts import lifecycle
    from vqmon_engine.alerts.settings import AlertSettings
    from vqmon_engine.jobs.runner import Runner
    from vqmon_engine.quality.review import Review

    import vqmon
    from vqmon_engine.demo.history import load_history
    from vqmon_engine.demo.story import SETTINGS_TEXT
    from vqmon_engine.ingest.events import ingest_lines
    from vqmon_engine.ingest.forgetting import forget
    from vqmon_engine.safety import incidents
    from vqmon_engine.settings import load_settings
    from vqmon_engine.store import open_store

    Path("vqmon.toml").write_text(SETTINGS_TEXT)  # its own, as it knows no later setting
    now, settings = time.time(), load_settings()
    with open_store(settings) as store:
        load_history(store, settings, now, scale=0.1)
        assert Runner(store, settings).run_once() == {}
        sampled = store.value("SELECT min(id) FROM raw_calls WHERE sampled")
        Review(store, settings, 0, now).label(sampled, "harm", False)
        incidents.set_status(store, store.value("SELECT min(id) FROM incidents"), "acknowledged")
        lifecycle.silence(store, AlertSettings(), "drift", "", now + 86_400, "known")
        user = store.value("SELECT max(user) FROM raw_calls")
        forget(store, settings, user)
        shown = {name: store.columns(sql) for name, sql in json.loads(sys.argv[1]).items()}
        # One call that no job has seen, and one that is still in the spool.
        stored = {"type": "call", "id": "stored", "ts": now, "duration_s": 1, "app": "late"}
        stored |= {"cost_usd": 1, "input_text": "Hi", "output_text": "Mail ann@her-firm.de"}
        poison = stored | {"id": "poison", "sample_rate": 1e-300}
        ingest_lines(
            store, settings, [json.dumps(one).encode() for one in (stored, poison)], "test"
        )
    with vqmon.context(user=user):
        vqmon.monitor(app="late")(lambda: vqmon.record(model="m", cost_usd=2))()
    assert vqmon.flush(30)
    print(json.dumps(shown))


if __name__ == "__main__":
    main()

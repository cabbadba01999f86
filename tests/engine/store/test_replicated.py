"""The schema and the jobs in a Replicated database: the embedded engine, with a real ZooKeeper.

The embedded engine serves no parts to other replicas, so there is one replica.
"""

from tests.support.clickhouse_front import Front
from tests.support.events import run_jobs, write
from tests.support.servers import Server, classpath, java
from tests.support.services import free_port
from tests.support.traffic import assert_same_figures, figures, nth_event
from vqmon_engine.jobs.runner import Runner
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store
from vqmon_exporters.clickhouse.connection import connect

ZOOKEEPER = (
    "org.apache.zookeeper:zookeeper:3.9.5",
    "io.dropwizard.metrics:metrics-core:4.2.39",
    "org.xerial.snappy:snappy-java:1.1.10.7",
)
CONFIG = """<clickhouse>
    <zookeeper><node><host>127.0.0.1</host><port>{port}</port></node></zookeeper>
    <macros><shard>1</shard><replica>a</replica></macros>
    <interserver_http_host>127.0.0.1</interserver_http_host>
    <interserver_http_port>{unused}</interserver_http_port>
    <tcp_port>{unused}</tcp_port>
</clickhouse>"""


def zookeeper(folder):
    port = free_port()
    (folder / "zoo.cfg").write_text(
        f"dataDir={folder / 'zoo'}\nclientPort={port}\nclientPortAddress=127.0.0.1\n"
        "admin.enableServer=false\nforceSync=no\n"
    )
    main = "org.apache.zookeeper.server.ZooKeeperServerMain"
    return Server(java(classpath(*ZOOKEEPER), main, folder / "zoo.cfg"), port, folder / "zoo.log")


def test_a_replicated_database_gives_the_same_figures(tmp_path, settings):
    events = [nth_event(n) for n in range(600)]
    config = tmp_path / "config.xml"
    with zookeeper(tmp_path) as keeper:
        config.write_text(CONFIG.format(port=keeper.port, unused=free_port()))
        with Front(tmp_path / "clickhouse", config) as front:
            connect(front.url).command(
                "CREATE DATABASE copy ENGINE = Replicated('/vqmon', '{shard}', '{replica}')"
            )
            with open_store(load_settings({"store": f"{front.url}/copy"})) as store:
                engines = store.column(
                    "SELECT DISTINCT engine FROM system.tables "
                    "WHERE database = 'copy' AND engine LIKE '%MergeTree'"
                )
                assert engines
                assert all(engine.startswith("Replicated") for engine in engines)
                for batch in (events[:400], events[:400], events[200:]):
                    write(store, batch)
                    run_jobs(store, settings)
                assert Runner(store, settings).run_once() == {}
                found = figures(store)
    with open_store(settings) as clean:
        write(clean, events)
        assert Runner(clean, settings).run_once() == {}
        assert_same_figures(found, figures(clean))

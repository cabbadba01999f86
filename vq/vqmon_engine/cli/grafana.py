"""`vqmon grafana`."""

from typing import Annotated

import typer

from vqmon_engine.cli.shell import err, out
from vqmon_engine.serve_settings import ServeSettings
from vqmon_engine.settings import load_settings

command = typer.Typer(help="Install vqmon's dashboards in a Grafana.", no_args_is_help=True)


@command.command("push")
def _push(
    url: Annotated[str, typer.Option(envvar="GRAFANA_URL", help="Grafana's address.")],
    token: Annotated[
        str | None, typer.Option(envvar="GRAFANA_TOKEN", help="A service account's token.")
    ] = None,
    clickhouse: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="GRAFANA_CLICKHOUSE_URL",
            help="Create or update the data source: clickhouse://user:password@host:8123/database, "
            "as Grafana reaches it. Name a read-only user.",
        ),
    ] = None,
    datasource: Annotated[
        str | None, typer.Option(metavar="UID", help="Use this ClickHouse data source instead.")
    ] = None,
    rules: Annotated[bool, typer.Option(help="Also install the alert rules.")] = True,
) -> None:
    """Install or update the data source, dashboards and alert rules. Safe to repeat."""
    from vqmon_dashboards.grafana.push import push

    problem = push(
        url,
        token,
        clickhouse=clickhouse,
        source_uid=datasource,
        with_rules=rules,
        report=lambda line: out.print(line, soft_wrap=True),
        page=load_settings().section("serve", ServeSettings).public_url,
    )
    if problem:
        err.print(
            f"All is installed, but the data source failed its test: {problem}", soft_wrap=True
        )
        raise typer.Exit(1)

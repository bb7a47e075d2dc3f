"""`telltrace traffic`: from packet captures to verdicts, and the lab that records them."""

import typer

from telltrace.traffic import audit, identification, traces

app = typer.Typer(help="Tell which site an encrypted page load went to.", no_args_is_help=True)
for command in (
    traces.convert,
    identification.train,
    identification.update,
    identification.identify,
    identification.evaluate,
    audit.audit,
    audit.defend,
    traces.record,
):
    app.command()(command)

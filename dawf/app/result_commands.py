"""The commands that read stores."""

import typer

app = typer.Typer()

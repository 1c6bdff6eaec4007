"""The options that `tenon plan` and `tenon savings` share. It loads quickly, like `output`."""

from typing import Annotated

import typer

MoreFiles = Annotated[
    list[str] | None, typer.Argument(metavar="[FILE...]", help="More files to read, as in -f *.yaml.")
]
CatalogOption = Annotated[
    str | None, typer.Option(metavar="FILE", help="A reply of GET /linode/types, to replace the built-in prices.")
]
MaxNodesOption = Annotated[
    int | None,
    typer.Option(min=0, metavar="COUNT", help="The most nodes in the cluster. Defaults to MAX_NODES, then 250."),
]

"""`ea web`: the live page."""

from typing import TYPE_CHECKING, Annotated

import typer

from ea.cli.common import note

if TYPE_CHECKING:
    from ea.web.server import PageServer

HOST, PORT = "127.0.0.1", 8765

Port = Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="The page's port. 0 is any free one.")]


def web(
    port: Port = PORT,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Listen here. The default is this computer only.")
    ] = HOST,
    names: Annotated[
        list[str] | None, typer.Option("--allow-host", metavar="NAME", help="Another name by which it is opened.")
    ] = None,
) -> None:
    """Serve a live page that shows and steers every advisor here."""
    from ea.web.server import PageServer

    server = PageServer(host, port, names or [])
    if not server.local:
        note("Other computers can reach this port, and nothing is encrypted, the token included. A tunnel is safer.")
    announce(server, "Ctrl+C stops the page, and no advisor.")
    server.serve()


def announce(server: "PageServer", remark: str) -> None:
    print(f"Open {server.address}", flush=True)
    note(f"Whoever has that address can pause and close. {remark}")

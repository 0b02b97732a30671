"""``decision-node export-detr``"""

from __future__ import annotations

from pathlib import Path

import click

from decision_node.cli.results import OUTPUT, check_outputs, json_option, print_json


@click.command("export-detr")
@click.option("-o", "--output", type=OUTPUT, default="detr.onnx", help="The ONNX file to write.")
@click.option(
    "--size-px",
    type=(click.IntRange(32, 2048), click.IntRange(32, 2048)),
    default=(320, 240),
    metavar="WIDTH HEIGHT",
    help="The input size to check and to put in the policy. The file takes any size.",
)
@json_option
def command(output: Path, size_px: tuple[int, int], as_json: bool) -> None:
    """Export facebook/detr-resnet-50 to ONNX, and print a policy's lines for it."""
    from decision_node.documents import dump_yaml
    from decision_node.models.detr import export

    check_outputs([output])
    model = export(output.absolute(), size_px)
    keys = ("path", "sha256", "image_topic", "size_px", "outputs", "class_index", "mean", "std")
    snippet = {"verifier": {"model": {key: getattr(model, key) for key in keys}}}
    if as_json:
        print_json(snippet)
    else:
        click.echo(f"# Wrote {output}. Put this under a source, with your camera's topic.")
        click.echo(dump_yaml(snippet), nl=False)

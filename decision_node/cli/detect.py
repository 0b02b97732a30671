"""``decision-node detect``"""

from __future__ import annotations

import click

from decision_node.cli.results import ROS_ARGUMENTS


@click.command("detect", context_settings=ROS_ARGUMENTS)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="--ros-args -p model:=FILE")
def command(arguments: tuple[str, ...]) -> None:
    """Run a reference detector: images in, Detection2DArray out on `detections`.

    \b
    Parameters:
      model       a YAML file with a policy's verifier.model, as export-detr prints it
      class_name  the class_id to publish (person)
      min_score   weaker detections are dropped (0.01)
    """
    from decision_node.models.model_file import check_runtime
    from decision_node.ros.runtime import require_ros

    require_ros("detect")
    check_runtime()
    from decision_node.ros.detector import run

    run(arguments)

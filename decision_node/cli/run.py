"""``decision-node run``."""

from __future__ import annotations

import click

from decision_node.cli.results import ROS_ARGUMENTS


@click.command(context_settings=ROS_ARGUMENTS)
@click.argument("ros_args", nargs=-1, type=click.UNPROCESSED, metavar="[--ros-args ...]")
def command(ros_args: tuple[str, ...]) -> None:
    """Run the node: publish stop or continue on decision_node/stop.

    \b
    The main parameters, each set as --ros-args -p NAME:=VALUE:
      policy         the policy file (required)
      rollout_dir    record rollouts here (off)
      record_topics  further topics to record, such as [/hazard,/odom]
      heartbeat_hz   how often the stop topic is repeated (20)
      robot_id       names this robot in rollouts (the host's name)
      tags           such as [site=north]
      shadow         decide and record, but publish only shadow_stop (false)

    docs/node.md lists them all.
    """
    from decision_node.ros.runtime import require_ros

    require_ros("the node")
    from decision_node.ros.node import run_node

    run_node(ros_args)

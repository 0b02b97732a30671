"""``decision-node gate``."""

from __future__ import annotations

import click


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("ros_args", nargs=-1, type=click.UNPROCESSED, metavar="[--ros-args ...]")
def command(ros_args: tuple[str, ...]) -> None:
    """Pass cmd_vel_in to cmd_vel_out while the node says continue.

    It listens to decision_node/stop. On a stop, and without a heartbeat, it sends zero. Where the
    node checks the commands of cmd_vel_in, it takes them from the node's ~/cmd_vel instead.

    \b
    Parameters, each set as --ros-args -p NAME:=VALUE:
      stamped        use TwistStamped in place of Twist (false)
      timeout_s      stop after this long without a heartbeat (0.2)
      ramp_s         time from a release to full speed (0)
      reverse_mps    reverse speed allowed in a stop for a hazard in a fixed zone (0)
      shared_hold_s  how long a stop lasts when it has several publishers (1.2)
      discovery_s    how long to wait at the start for a held stop button (3)
    """
    from decision_node.ros.runtime import require_ros

    require_ros("the gate")
    from decision_node.ros.gate import run_gate

    run_gate(ros_args)

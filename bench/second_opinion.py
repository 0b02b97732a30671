"""What a saturated verifier costs the frames that do not need it.

Two nodes take turns in blocks of a second, one with no verifier and one whose model is far too
slow for its work. Each hears 100 frames a second. Every fifth is in the band and comes with a
320x240 image, so the model never rests during its node's block. The others are timed, by their
answer on ``~/probability``, because a pending verdict keeps ``~/stop`` from changing.
"""

from __future__ import annotations

import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from rclpy.serialization import serialize_message
from sensor_msgs.msg import Image
from std_msgs.msg import Float32

from bench.figures import Figures
from bench.support.driver import POLICY, Line, frame, open_driver, stamped
from decision_node.core.policy import Band, Model, Platt
from decision_node.core.units import NS_PER_S
from decision_node.files import sha256_of

BLOCKS, BLOCK_FRAMES, SIDE, LAYERS = 10, 100, 512, 12


def slow_model(path: Path) -> Model:
    """A classifier that multiplies the image by itself many times over."""
    make = onnx.helper
    nodes = [make.make_node("MatMul", [f"x{i}", "x0"], [f"x{i + 1}"]) for i in range(LAYERS)]
    nodes.append(make.make_node("ReduceMean", [f"x{LAYERS}"], ["y"], axes=[2, 3], keepdims=0))
    ends = [
        [make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in (("x0", (1, 3, SIDE, SIDE)), ("y", (1, 3)))
    ]
    graph = make.make_graph(nodes, "slow", ends[0], ends[1])
    onnx.save(make.make_model(graph, opset_imports=[make.make_opsetid("", 13)], ir_version=8), path)
    return Model(str(path), "image", (SIDE, SIDE), "classifier", 0, sha256_of(path))


def main() -> None:
    figures = Figures("The node with its verifier saturated")
    clear, doubtful = frame(20, 0.2), frame(20, 0.4)
    picture = Image(width=320, height=240, step=960, encoding="rgb8", data=bytes(240 * 960))
    image = serialize_message(picture)
    with tempfile.TemporaryDirectory() as folder, open_driver(Path(folder)) as driver:
        alone = POLICY.with_source("front", calibration=Platt(1, 0))
        model = slow_model(Path(folder, "slow.onnx"))
        banded = alone.with_source("front", band=Band(0.3, 0.2, 0.8), verifier=model)
        lines, cameras, trips_ns = {}, {}, dict[str, list[int]]()
        for name, policy in (("alone", alone), ("banded", banded)):
            lines[name] = Line(driver, name, Float32, "probability/front")
            cameras[name] = driver.node.create_publisher(Image, f"/{name}/image", 4)
            driver.start_node(name, policy)
            driver.until(lines[name].connected)
        driver.idle_until(time.monotonic_ns() + 5 * NS_PER_S)
        workers = driver.family("banded")[1:]
        before_s = [sum(worker.cpu_times()[:2]) for worker in workers]

        for name in list(lines) * BLOCKS:
            began_ns = time.monotonic_ns()
            for index in range(BLOCK_FRAMES):
                driver.idle_until(began_ns + index * NS_PER_S // 100)
                stamp_ns, asks = time.time_ns(), index % 5 == 0
                if asks:
                    cameras[name].publish(stamped(image, stamp_ns))
                trip_ns = lines[name].round_trip_ns(doubtful if asks else clear, bool, stamp_ns)
                trips_ns.setdefault(name, []).extend([] if asks else [trip_ns])
        busy_s = max(sum(w.cpu_times()[:2]) - s for w, s in zip(workers, before_s, strict=True))

    median_us = {name: float(np.median(trips)) / 1000 for name, trips in trips_ns.items()}
    figures.at_least("the verifier's CPU during its blocks", 100 * busy_s / BLOCKS, 80, "%")
    figures.note("median outside the band, no verifier", median_us["alone"], "us")
    figures.at_most("with the verifier saturated", median_us["banded"] / median_us["alone"], 1.3)
    figures.finish()


if __name__ == "__main__":
    main()

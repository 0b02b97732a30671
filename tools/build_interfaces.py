"""Build ``vision_msgs`` into the Python environment that runs this script.

The ROS 2 wheels have no ``vision_msgs``. This generates its real type support from the bundled
``.msg`` files, so that ``import vision_msgs.msg`` then works with nothing sourced. It needs a C++
compiler and make, and does nothing where the package already imports. On a robot, install
``ros-$ROS_DISTRO-vision-msgs`` instead.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

MESSAGES = Path(__file__).resolve().parents[1] / "decision_node/messages/interfaces/vision_msgs/msg"
BUILD_WHEELS = (
    *("rosidl-default-generators", "rosidl-core-generators", "ament-package", "ament-cmake"),
    *("ament-cmake-gmock", "ament-cmake-gtest", "ament-cmake-pytest"),
    *("ament-cmake-include-directories", "ament-cmake-export-definitions"),
    *("ament-cmake-gen-version-h", "ament-cmake-version"),
)
DISTRO_WHEELS = {
    "jazzy": ("ament-cmake-ros", "python-cmake-module"),
    "kilted": ("ament-cmake-ros", "ament-cmake-ros-core"),
}

CMAKE_LISTS = """\
cmake_minimum_required(VERSION 3.20)
project(vision_msgs)
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(std_msgs REQUIRED)
file(GLOB messages RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} msg/*.msg)
rosidl_generate_interfaces(vision_msgs ${messages} DEPENDENCIES geometry_msgs std_msgs)
ament_package()
"""
PACKAGE_XML = """\
<package format="3">
  <name>vision_msgs</name>
  <version>0.0.0</version>
  <description>The part of vision_msgs that decision_node reads.</description>
  <maintainer email="nobody@example.invalid">decision_node</maintainer>
  <license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
"""
PROBE = """\
from rclpy.serialization import serialize_message
from vision_msgs.msg import Detection2DArray
serialize_message(Detection2DArray())
"""


def main() -> None:
    if is_built():
        return
    distro = installed_distro()
    if not (shutil.which(os.environ.get("CXX", "c++")) and shutil.which("make")):
        sys.exit(
            "error: building vision_msgs needs a C++ compiler and make; install build-essential"
        )
    print(f"Building vision_msgs for the {distro} wheels in {sys.prefix} (about a minute)")
    install_build_tools(distro)
    repair_include_paths()
    with tempfile.TemporaryDirectory(prefix="vision_msgs_") as folder:
        build(Path(folder))
    run(sys.executable, "-c", PROBE)


def is_built() -> bool:
    return subprocess.run([sys.executable, "-c", PROBE], capture_output=True).returncode == 0


def installed_distro() -> str:
    names = {str(package.name).replace("_", "-") for package in metadata.distributions()}
    for distro in DISTRO_WHEELS:
        if f"ros-{distro}-rclpy" in names:
            return distro
    sys.exit(
        f'error: {sys.prefix} has no ROS 2 wheels; run pip install ".[ros]" first, '
        "or on a robot install ros-$ROS_DISTRO-vision-msgs"
    )


def install_build_tools(distro: str) -> None:
    wheels = (*BUILD_WHEELS, *DISTRO_WHEELS[distro])
    tools = ["catkin-pkg", "setuptools", *([] if shutil.which("cmake") else ["cmake<4"])]
    run(sys.executable, "-m", "pip", "install", *tools, *(f"ros-{distro}-{w}" for w in wheels))


def repair_include_paths() -> None:
    """The wheels' CMake files name the Python and NumPy headers of the host that built them."""
    import numpy

    def local(match: re.Match[str]) -> str:
        return numpy.get_include() if "numpy" in match[0] else sysconfig.get_path("include")

    for path in Path(sys.prefix).glob("share/*/cmake/*.cmake"):
        text = path.read_text()
        repaired = re.sub(r'/opt/python/cp\d+-[^;"]*/include[^;"]*', local, text)
        if repaired != text:
            path.unlink()  # It may be a hard link into an installer's cache.
            path.write_text(repaired)


def build(source: Path) -> None:
    shutil.copytree(MESSAGES, source / "msg")
    (source / "CMakeLists.txt").write_text(CMAKE_LISTS)
    (source / "package.xml").write_text(PACKAGE_XML)
    environment = {
        **os.environ,
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
        "AMENT_PREFIX_PATH": sys.prefix,
        "CMAKE_PREFIX_PATH": sys.prefix,
    }
    settings = {
        "CMAKE_INSTALL_PREFIX": sys.prefix,
        "Python3_EXECUTABLE": sys.executable,
        "BUILD_TESTING": "OFF",
    }
    output = str(source / "build")
    for step in (
        ("-S", str(source), "-B", output, *(f"-D{key}={value}" for key, value in settings.items())),
        ("--build", output, "--parallel", str(os.cpu_count() or 1)),
        ("--install", output),
    ):
        run("cmake", *step, environment=environment)


def run(*command: str, environment: Mapping[str, str] | None = None) -> None:
    """Run a step quietly, and show its output only if it fails."""
    step = subprocess.run(
        command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if step.returncode:
        sys.exit(f"{step.stdout}\nerror: this step failed: {' '.join(command)}")


if __name__ == "__main__":
    main()

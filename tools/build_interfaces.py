"""Build ``vision_msgs`` and ``tf2_msgs`` into the Python environment that runs this script.

The ROS 2 wheels have neither. This generates their real type support from the bundled ``.msg``
files, so that ``import vision_msgs.msg`` then works with nothing sourced. It needs a C++ compiler
and make, and skips a package that already imports. On a robot, install
``ros-$ROS_DISTRO-vision-msgs`` and ``ros-$ROS_DISTRO-tf2-msgs`` instead.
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

INTERFACES = Path(__file__).resolve().parents[1] / "decision_node/messages/interfaces"
PACKAGES = {"vision_msgs": "Detection2DArray", "tf2_msgs": "TFMessage"}
"""Each with a type that is serialised to prove that the package works."""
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
project(@package@)
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(std_msgs REQUIRED)
file(GLOB messages RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} msg/*.msg)
rosidl_generate_interfaces(@package@ ${messages} DEPENDENCIES geometry_msgs std_msgs)
ament_package()
"""
PACKAGE_XML = """\
<package format="3">
  <name>@package@</name>
  <version>0.0.0</version>
  <description>The part of @package@ that decision_node reads.</description>
  <maintainer email="nobody@example.invalid">decision_node</maintainer>
  <license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
"""


def main() -> None:
    missing = [package for package in PACKAGES if not is_built(package)]
    if not missing:
        return
    distro, names = installed_distro(), " and ".join(missing)
    if not (shutil.which(os.environ.get("CXX", "c++")) and shutil.which("make")):
        sys.exit(f"error: building {names} needs a C++ compiler and make; install build-essential")
    print(f"Building {names} for the {distro} wheels in {sys.prefix} (about a minute)")
    install_build_tools(distro)
    repair_include_paths()
    for package in missing:
        with tempfile.TemporaryDirectory(prefix=f"{package}_") as folder:
            build(package, Path(folder))
        run(*probe(package))


def probe(package: str) -> tuple[str, ...]:
    script = (
        "from rclpy.serialization import serialize_message\n"
        f"from {package}.msg import {PACKAGES[package]} as Message\n"
        "serialize_message(Message())"
    )
    return sys.executable, "-c", script


def is_built(package: str) -> bool:
    return subprocess.run(probe(package), capture_output=True).returncode == 0


def installed_distro() -> str:
    names = {str(package.name).replace("_", "-") for package in metadata.distributions()}
    for distro in DISTRO_WHEELS:
        if f"ros-{distro}-rclpy" in names:
            return distro
    sys.exit(
        f'error: {sys.prefix} has no ROS 2 wheels; run pip install ".[ros]" first, '
        "or on a robot install ros-$ROS_DISTRO-vision-msgs and ros-$ROS_DISTRO-tf2-msgs"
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


def build(package: str, source: Path) -> None:
    shutil.copytree(INTERFACES / package / "msg", source / "msg")
    (source / "CMakeLists.txt").write_text(CMAKE_LISTS.replace("@package@", package))
    (source / "package.xml").write_text(PACKAGE_XML.replace("@package@", package))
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

"""One build for colcon and pip. The metadata is here because colcon cannot use [project]."""

import re
from glob import glob
from pathlib import Path

from setuptools import find_packages, setup

NAME = "decision_node"
VERSION = re.findall(r'__version__ = "(.+)"', Path(NAME, "__init__.py").read_text())[0]

setup(
    name=NAME,
    version=VERSION,
    description="Stop or continue from a detector's scores, with a tuned threshold.",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={
        NAME: [
            str(path.relative_to(NAME))
            for path in Path(NAME).rglob("*")
            if path.is_file() and path.suffix not in (".py", ".pyc")
        ]
    },
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", glob("launch/*.py")),
        (f"share/{NAME}/config", glob("config/*.*")),
    ],
    install_requires=[
        "click>=8.0",
        "duckdb>=1.3",
        "jinja2>=3.0",
        "jsonschema>=3.2",
        "lz4",
        "matplotlib>=3.6",
        "mcap>=1.5",
        "numpy>=1.21",
        "pillow>=9.0",
        "pyyaml>=5.4",
        "rich>=15",
        "rosbags>=0.10.11",
        "scipy>=1.12",
        "zstandard",
    ],
    extras_require={
        "ros": ["ros-jazzy-rclpy[fastrtps]", "ros-jazzy-common-interfaces"],
        "kilted": ["ros-kilted-rclpy[fastrtps]", "ros-kilted-common-interfaces"],
        "onnx": ["onnxruntime>=1.16"],
        "export": ["onnx", "onnxruntime>=1.16", "torch", "transformers>=5"],
        "prometheus": ["prometheus_client"],
        "dask": ["dask[distributed]"],
        "dev": [
            "build",
            "grimp",
            "hypothesis",
            "import-linter",
            "mypy",
            "onnx",
            "playwright",
            "psutil",
            "pycocotools",
            "pypdfium2",
            "pytest",
            "pytest-timeout",
            "pytest-xdist",
            "ruff",
            "scikit-learn",
            "types-PyYAML",
        ],
    },
    entry_points={
        "console_scripts": [
            f"decision-node = {NAME}.cli.main:main",
            f"decision_node = {NAME}.cli.main:node",
            f"gate = {NAME}.cli.main:gate",
            f"calibrate = {NAME}.cli.main:calibrate",
        ]
    },
    zip_safe=False,
)

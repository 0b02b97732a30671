# Every target sets up what it needs, in a virtual environment inside the checkout.
#
# ROS=jazzy or ROS=kilted takes rclpy from wheels (Linux on x86-64). ROS=system, the default where
# a ROS installation is sourced, takes it from there.

PYTHON ?= python3
ROS := $(if $(ROS_DISTRO),system,jazzy)
PYTEST_ARGS ?=
# The ROS tests mostly wait, so there are more workers than a small machine has cores.
WORKERS ?= 4

ifeq ($(ROS),jazzy)
VENV := .venv
EXTRAS := ros
else ifeq ($(ROS),kilted)
VENV := .venv-kilted
EXTRAS := kilted
else ifeq ($(ROS),system)
VENV := .venv-$(or $(ROS_DISTRO),$(error ROS=system needs a sourced ROS 2 setup.bash))
VENV_OPTIONS := --system-site-packages
# Humble's and Jazzy's compiled modules were built against NumPy 1.
PINS := "numpy<2"
else
$(error ROS is "$(ROS)"; use jazzy, kilted or system)
endif

# The wheels must not load the libraries of a sourced ROS, or of another environment's wheels.
ifneq ($(ROS),system)
ifneq ($(ROS_DISTRO)$(_ROS_WHEELS_BOOTSTRAP_COMPLETE),)
unexport _ROS_WHEELS_BOOTSTRAP_COMPLETE AMENT_PREFIX_PATH LD_LIBRARY_PATH PYTHONPATH ROS_DISTRO
endif
endif

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check $(PINS) --editable
# ROS's own plugins do not load in a current pytest.
PYTEST := $(BIN)/python -m pytest -p no:launch_testing -p no:launch_ros -n $(WORKERS)
# figures is their shared code, and the two that are named after COCO need a model and photographs.
BENCHMARKS := $(filter-out __init__ figures coco judge_coco,$(sort $(basename $(notdir $(wildcard bench/*.py)))))

.DELETE_ON_ERROR:
.PHONY: help demo test test-install lint bench

help:
	@grep -h '^[a-z-]*:.*## ' $(MAKEFILE_LIST) | sed 's/:.*## /\t/' | expand -t 16

demo: $(VENV)/.installed ## Run the whole loop on a synthetic scene
	$(BIN)/decision-node demo

test: $(VENV)/.interfaces ## Run the tests; ROS=kilted runs them on Kilted
	$(PYTEST) $(PYTEST_ARGS)
	@echo "Not run here: the Gazebo tests (make test-sim), the install tests (make test-install)."

test-install: $(VENV)/.developing ## Install by pip and by colcon, and use the result
	$(PYTEST) -m install --dist loadgroup $(PYTEST_ARGS)

lint: $(VENV)/.developing ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy decision_node bench tools
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.interfaces ## Measure speed and memory; BENCHMARKS=NAME picks one
	@status=0; for name in $(BENCHMARKS); do \
		$(BIN)/python -m bench.$$name || status=1; \
	done; exit $$status

$(VENV)/.installed: setup.py
	$(PYTHON) -m venv $(VENV_OPTIONS) $(VENV)
	$(INSTALL) ".$(EXTRAS:%=[%])"
	@touch $@

$(VENV)/.developing: $(VENV)/.installed
	$(INSTALL) ".[dev,dask,onnx,prometheus]"
	@touch $@

$(VENV)/.interfaces: $(VENV)/.developing tools/build_interfaces.py
	$(BIN)/python tools/build_interfaces.py
	@touch $@

include sim.mk

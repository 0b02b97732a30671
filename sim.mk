# Gazebo with no ROS installation. Everything goes into .cache/gazebo; see docs/development.md.

MICROMAMBA ?= micromamba
SIM_ARGS ?=

SIM_ENV := $(CURDIR)/.cache/gazebo
SIM_READY := .cache/gazebo/.ready
SIM_RUN := $(MICROMAMBA) run --prefix "$(SIM_ENV)"
SIM := $(SIM_RUN) decision-node sim
STORY := .cache/story
HALL := .cache/hall

# Mesa renders where there is no GPU. The compiler and CMake build vision_msgs.
SIM_PACKAGES := python=3.11 pip gz-sim9 gz-sim9-python gz-transport14-python gz-msgs11-python \
	mesalib cxx-compiler make "cmake<4"

.PHONY: sim sim-story sim-hall test-sim

sim: $(SIM_READY) ## Drive a robot past people in Gazebo, with and without the node
	$(SIM) --rollout-dir .cache/sim_rollouts $(SIM_ARGS)

sim-story: $(SIM_READY) ## Collect in Gazebo, calibrate, and compare policies on a new seed
	rm -rf $(STORY)
	$(SIM) --policy default --encounters 128 --seed 1 --rollout-dir $(STORY)/collected
	$(SIM_RUN) decision-node calibrate $(STORY)/collected --label-topic /hazard \
		--deadline-s 0.5 -o $(STORY)/tuned.yaml
	$(SIM) --policy none --policy default --policy $(STORY)/tuned.yaml \
		--encounters 96 --seed 2 --rollout-dir $(STORY)/compared

sim-hall: $(SIM_READY) ## Compare no node, the best fixed zone and the stopping path in Gazebo
	rm -rf $(HALL)
	mkdir -p $(HALL)
	sed 's/{blind_memory_s: 3}/{}/' decision_node/sim/world/stopping_path.yaml \
		> $(HALL)/default_memory.yaml
	$(SIM) --course hall --encounters 96 --seed 2 --rollout-dir $(HALL) --poses $(HALL)/poses.csv \
		--policy none --policy fixed_zone --policy stopping_path \
		--policy $(HALL)/default_memory.yaml $(SIM_ARGS)

test-sim: $(SIM_READY) ## Run the tests that need Gazebo
	$(SIM_RUN) python -m pytest -m gazebo test/sim/test_gazebo.py

$(SIM_READY): .cache/gazebo/.created setup.py
	$(SIM_RUN) python -m pip install --quiet --editable ".[ros,onnx]" \
		hypothesis psutil pytest pytest-timeout
	$(SIM_RUN) python tools/build_interfaces.py
	touch $@

.cache/gazebo/.created:
	@command -v $(MICROMAMBA) >/dev/null || { echo "error: Gazebo is installed with micromamba;" \
		"get it from https://mamba.readthedocs.io, or set MICROMAMBA to its path" >&2; exit 2; }
	rm -rf "$(SIM_ENV)"
	$(MICROMAMBA) create --yes --quiet --prefix "$(SIM_ENV)" \
		--override-channels --channel conda-forge $(SIM_PACKAGES)
	touch $@

PYTHON ?= python3
BIN := .venv/bin
CXX_FILES = $(shell git ls-files '*.h' '*.cpp' '*.cu' '*.cuh')

.PHONY: demo develop test lint format benchmarks endurance install-check ros gpu-wheels gpu-check

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=25.1'

# The CUDA kernels take minutes to compile for every chip, so these build for this machine's GPU.
HAS_GPU := $(shell nvidia-smi -L 2>/dev/null)

demo: $(BIN)/pip
	$(if $(HAS_GPU),CUDAARCHS=native,EDGE3D_CUDA=OFF) $(BIN)/pip install --quiet '.[plots]'
	$(BIN)/edge3d demo --picture scene.png

# An editable install that recompiles only what has changed.
develop: $(BIN)/pip
	$(BIN)/pip install --quiet --group test
	PATH="$(CURDIR)/$(BIN):$$PATH" CUDAARCHS=$(if $(HAS_GPU),native,87-real) \
	    pip install --quiet --no-build-isolation --config-settings build-dir=build/native \
	    --editable '.[train,formats,plots,gpu]'

test: develop
	PATH="$(CURDIR)/$(BIN):$$PATH" pytest --quiet --numprocesses auto $(TESTS)

lint: develop
	$(BIN)/pip install --quiet --group lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)

format:
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CXX_FILES)

benchmarks: develop
	$(BIN)/pip install --quiet --group benchmarks
	PATH="$(CURDIR)/$(BIN):$$PATH" PYTHONPATH=tests python benchmarks/run.py $(SUITES)

endurance: develop
	PATH="$(CURDIR)/$(BIN):$$PATH" EDGE3D_FRAMES=1000000 pytest --quiet -s tests/embedding -k endures

install-check:
	PYTHON=$(PYTHON) scripts/install-check

# A third party's wheels of ROS 2, for the node's tests. They alter their environment.
ros:
	$(PYTHON) -m venv build/ros
	build/ros/bin/pip install --quiet 'ros-rclpy[fastrtps]' ros-sensor-msgs ros-visualization-msgs ros-diagnostic-msgs

gpu-wheels: $(BIN)/pip
	PATH="$(CURDIR)/$(BIN):$$PATH" scripts/gpu-wheels

gpu-check:
	PYTHON=$(PYTHON) scripts/gpu-check

# Each target makes the environment that it needs. ARGS goes to pytest.
PYTHON ?= python3
PYTHON310 ?= python3.10
# New releases drop old Pythons, so the newest packages need the newest Python that Paddle supports.
PYTHON_LATEST ?= python3.13
# Paddle 3's GPU build is on Paddle's own index. Pick the one for your CUDA version.
PADDLE_GPU ?= paddlepaddle-gpu==3.3.1 --extra-index-url https://www.paddlepaddle.org.cn/packages/stable/cu126/
BIN := .venv/bin
EXTRAS := cpu,openvino,routes,dev
CONVERTER := x2paddle onnx-ir requests six sympy
FRAMEWORKS := torch onnx onnx-ir onnxruntime paddlepaddle x2paddle numpy
CUDA := --device cuda --convert-paddle-python=.venv-paddle-gpu/bin/python
LITE := --convert-lite-python=.venv-lite/bin/python
MAVEN ?= https://repo.maven.apache.org/maven2
JAR_VERSION := 1.29.0
JAR_SHA256 := 5933bbc0c6c4d89afc04bf7c11011de23a947509c1352e5bf5936e62a84e4d10
JAR := build/onnxruntime-$(JAR_VERSION).jar

.PHONY: jar zoo test slow lint zoo-cuda test-cuda opsets seeds corpus verdicts gate direct repairs models shipping speed routes

zoo: .venv/ready
	$(BIN)/pytest --opsets 9,11 $(ARGS)

test: .venv/ready $(JAR)
	CLASSPATH=$(JAR) $(BIN)/pytest tests -n 2 --dist worksteal --convert-seed=0 -m "not slow" $(ARGS)
	$(BIN)/pytest models_zoo -n 2 --dist worksteal --opsets 9,11 $(ARGS)

slow: .venv/ready
	$(BIN)/pytest tests -n 2 --dist worksteal --convert-seed=0 -m slow $(ARGS)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

zoo-cuda: .venv-cuda/ready .venv-paddle-gpu/ready
	.venv-cuda/bin/pytest --opsets 9,11 $(CUDA) $(ARGS)

test-cuda: .venv-cuda/ready .venv-paddle-gpu/ready
	.venv-cuda/bin/pytest tests/test_cuda.py -m gpu $(CUDA) $(ARGS)

opsets: .venv/ready
	$(BIN)/pytest -n 2 --dist worksteal --opsets 9-17 $(ARGS)

seeds: .venv/ready
	$(BIN)/python -m benchmarks.corpus --seeds 20
	$(BIN)/python -m benchmarks.steady 30
	$(BIN)/pytest tests/verdicts -n 2 --dist worksteal

verdicts: .venv/ready
	$(BIN)/python -m benchmarks.verdicts --jobs 2

gate: .venv/ready
	$(BIN)/python -m benchmarks.verdicts gate --jobs 2

direct: .venv/ready
	$(BIN)/pip install -q -c constraints.txt timm  # DETR needs it.
	ALL_FORMS=1 $(BIN)/pytest tests/direct/test_operators.py -n 2
	$(BIN)/python -m benchmarks.direct

speed: $(JAR)

corpus repairs shipping speed: .venv/ready
	$(BIN)/python -m benchmarks.$@

models: .venv/ready
	$(BIN)/python -m benchmarks.repairs models other-models
	$(BIN)/python -m benchmarks.pretrained
	LARGE_MODELS=1 $(BIN)/pytest tests/test_hostile.py -k gigabytes

routes: .venv/ready .venv-lite/ready $(JAR)
	LITE_PYTHON=$(CURDIR)/.venv-lite/bin/python $(BIN)/pytest tests/test_routes.py
	$(BIN)/pytest tests/zoo_routes.py -k "not test_dynamo" $(LITE) --convert-json=build/routes.json \
		--convert-targets=onnxruntime,onnxruntime-java,openvino,paddle,paddle-dygraph,paddle-lite,pytorch2paddle \
		--convert-java-classpath=$(JAR) $(ARGS)
	$(BIN)/pytest tests/zoo_routes.py -k test_dynamo --convert-exporter=dynamo \
		--convert-json=build/dynamo.json $(ARGS)

# The upgrade gate: leg-pinned, leg-oldest, leg-latest, leg-prerelease and leg-cuda.
# Add ARGS=--convert-update-baseline to accept what changed.
gate = $(1)/bin/pytest tests/gated.py --convert-baseline=.github/baselines/$(2).json \
	--convert-json=build/$(@:leg-%=%).json $(ARGS)

leg-pinned: .venv/ready
	$(call gate,.venv,pinned)

leg-oldest: .venv-oldest/ready
	$(call gate,.venv-oldest,oldest)

leg-latest leg-prerelease: leg-%:
	$(PYTHON_LATEST) -m venv --clear .venv-$*
	.venv-$*/bin/pip install -q --upgrade $(if $(filter prerelease,$*),--pre) $(FRAMEWORKS) -e ".[cpu]"
	$(call gate,.venv-$*,pinned)

leg-cuda: .venv-cuda/ready .venv-paddle-gpu/ready
	$(call gate,.venv-cuda,cuda) $(CUDA)

jar: $(JAR)

$(JAR):
	curl --fail --silent --show-error --location --retry 3 --create-dirs --output $@.part \
		$(MAVEN)/com/microsoft/onnxruntime/onnxruntime/$(JAR_VERSION)/$(@F)
	echo "$(JAR_SHA256)  $@.part" | sha256sum --check --quiet
	mv $@.part $@

environment = $(1) -m venv $(@D) && $(@D)/bin/pip install -q $(2) && touch $@

.venv/ready: pyproject.toml constraints.txt
	$(call environment,$(PYTHON),-c constraints.txt torch -e ".[$(EXTRAS)]")

.venv-oldest/ready: pyproject.toml .github/legs/oldest.txt
	$(call environment,$(PYTHON),-c .github/legs/oldest.txt -e ".[cpu]")

.venv-cuda/ready: pyproject.toml constraints.txt
	$(call environment,$(PYTHON),-c constraints.txt torch -e ".[cuda]")

.venv-paddle-gpu/ready: constraints.txt
	$(call environment,$(PYTHON),-c constraints.txt onnx $(CONVERTER) $(PADDLE_GPU))

.venv-lite/ready:
	$(call environment,$(PYTHON310),paddlelite==2.13rc0 paddlepaddle==2.6.2 onnx==1.17.0 "numpy<2" $(CONVERTER))

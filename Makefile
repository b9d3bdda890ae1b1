PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# With this set, each pytest that a test starts would rewrite all its plugins anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test slow lint bench platforms install

demo: install  ## diagnose a real JAX hang; 124 is the status for "hangcheck ended it"
	$(BIN)/hangcheck scenario run fork-after-init; test $$? -eq 124

test: install
	$(BIN)/pytest -q -n 4 --dist loadgroup

slow: install  ## other interpreters, old releases, launchers, the browser and whatever takes long
	$(BIN)/pytest -q -n 5 --dist loadgroup -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	cd benchmarks && for name in verdict servers always_on limits cluster overhead watchdog scale races reduce programs reliability; do \
		$(abspath $(BIN))/python $$name.py || exit 1; done

platforms: install  ## other kernels and CPUs under qemu, musl, and Docker's seccomp filter
	$(BIN)/python platforms/like_docker.py $(BIN)/hangcheck smoke
	PATH=$(abspath $(BIN)):$$PATH platforms/musl.sh
	PATH=$(abspath $(BIN)):$$PATH platforms/boot.sh amd64
	PATH=$(abspath $(BIN)):$$PATH platforms/boot.sh arm64

# If the user's shell sets PYTHONDONTWRITEBYTECODE, each start of hangcheck would compile it anew.
install: $(VENV)/installed
	@$(BIN)/python -m compileall -q hangcheck

$(VENV)/installed: pyproject.toml requirements-dev.txt constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt -r requirements-dev.txt -e ".[jax]"
	touch $@
